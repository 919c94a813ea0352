"""Sketches in time buckets, and how a window of them is read as figures."""
