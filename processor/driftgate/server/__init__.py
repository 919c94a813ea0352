"""The gRPC and HTTP listeners."""
