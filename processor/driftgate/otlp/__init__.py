"""Bytes to span columns. Knows the wire format, and nothing about what spans mean."""
