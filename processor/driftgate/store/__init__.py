"""The database: its connections, schema and migrations, the journal, labels and rejections."""

WAIT_SECONDS = 4  # For a lock or a connection. Under the 5 s that a Collector gives an attempt.
