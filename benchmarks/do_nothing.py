"""A grpcio server that acknowledges exports unread: the ceiling for any receiver built on it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from benchmarks.senders import SERVICE

if __name__ == "__main__":
    methods = {"Export": grpc.unary_unary_rpc_method_handler(lambda request, context: b"")}
    server = grpc.server(
        ThreadPoolExecutor(4),
        handlers=[grpc.method_handlers_generic_handler(SERVICE, methods)],
        options=[("grpc.max_receive_message_length", 64 << 20)],
    )
    server.add_insecure_port(sys.argv[1])
    server.start()
    server.wait_for_termination()
