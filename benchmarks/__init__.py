"""Measurements of driftgate beside other receivers. Run from the repository's root."""
