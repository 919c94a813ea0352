"""Samples to sketches in time buckets, and sketches to figures."""
