"""Says where a drift's time or money went, from the trace sample. Verdicts never depend on it."""
