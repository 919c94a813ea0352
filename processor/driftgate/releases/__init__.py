"""Which versions ran when, and which of their spans a command reads."""
