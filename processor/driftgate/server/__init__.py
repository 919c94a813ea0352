"""The gRPC and HTTP listeners, with the API, the pages and `/metrics`."""
