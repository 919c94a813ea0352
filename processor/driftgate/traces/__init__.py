"""A bounded sample of whole traces, and the figures of cases that are read from it."""
