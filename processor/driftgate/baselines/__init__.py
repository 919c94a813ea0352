"""Pinning a baseline, and keeping it as a record in the store or as a file."""
