"""What users store and script against. Plain dataclasses, so a client imports little."""
