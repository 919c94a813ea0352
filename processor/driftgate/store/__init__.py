"""All SQL, and the migrations."""

WAIT_SECONDS = 4  # For a lock or a connection. Under the 5 s that a Collector gives an attempt.
