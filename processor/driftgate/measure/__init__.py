"""Span columns to samples: what each span means, and what it cost."""
