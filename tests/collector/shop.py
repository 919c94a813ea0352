"""A small service under its real instrumentation. It serves its own callers, and exits.

Usage: shop.py fastapi|grpc open|locked. One call in ten is a login, which `locked` refuses.
The SDK is configured by the environment.
"""

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import uvicorn
from fastapi import FastAPI, HTTPException
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.grpc import GrpcInstrumentorServer
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

CALLS = 400


def over_http(provider, is_locked):
    app = FastAPI()

    @app.get("/items/{number}")
    async def item(number: int):
        return {"number": number}

    @app.post("/login")
    async def login():
        if is_locked:
            raise HTTPException(401)

    FastAPIInstrumentor.instrument_app(app, tracer_provider=provider)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            for number in range(CALLS):
                if number % 10:
                    client.get(f"/items/{number}").raise_for_status()
                else:
                    assert client.post("/login").status_code == (401 if is_locked else 200)
        server.should_exit = True
        thread.join()


def over_grpc(provider, is_locked):
    def item(request, context):
        return request

    def login(request, context):
        if is_locked:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "The token was refused.")
        return request

    GrpcInstrumentorServer().instrument(tracer_provider=provider)
    with ThreadPoolExecutor(2) as workers:
        server = grpc.server(workers)
        methods = {"Item": item, "Login": login}
        handlers = {name: grpc.unary_unary_rpc_method_handler(fn) for name, fn in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Shop", handlers)])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        with grpc.insecure_channel(address) as channel:
            for number in range(CALLS):
                method = "Item" if number % 10 else "Login"
                code = channel.unary_unary(f"/Shop/{method}").future(b"").code()
                assert code.name == ("UNAUTHENTICATED" if is_locked and method == "Login" else "OK")
        server.stop(None).wait()


if __name__ == "__main__":
    framework, logins = sys.argv[1:]
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=60), 65_536))
    {"fastapi": over_http, "grpc": over_grpc}[framework](provider, logins == "locked")
    provider.shutdown()
