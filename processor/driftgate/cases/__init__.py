"""An evaluation suite's results: reading them, and comparing them with the pinned ones."""
