"""The results of an evaluation suite, read from JSON or JUnit XML."""
