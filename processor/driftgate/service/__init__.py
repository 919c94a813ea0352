"""The application, which the server and `--store` share."""
