"""Metrics, policy and the comparison. Pure: no I/O and no clock."""
