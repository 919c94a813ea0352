"""Two services with no tracing code of their own, for `opentelemetry-instrument` to run.

Usage: services.py shop|stock ADDRESS STOCK_ADDRESS. A request's `fault` turns a regression on.
"""

import sys
import time

import httpx
import uvicorn
from fastapi import FastAPI
from sqlalchemy import create_engine, text

role, address, stock_address = sys.argv[1:]
app = FastAPI()
engine = create_engine("sqlite://")
stock = httpx.Client(base_url=f"http://{stock_address}", trust_env=False, timeout=60)
COUNT = text(
    "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 10000) "
    "SELECT count(*) FROM n WHERE i != 'my-secret-7f3a9'"
)

if role == "shop":

    @app.get("/items")
    async def items(fault: str):
        with engine.connect() as connection:
            for _ in range(25 if fault == "loop" else 1):
                connection.execute(text(f"SELECT ({COUNT})")).all()
        return stock.get("/stock", params={"fault": fault}).json()

else:

    @app.get("/stock")
    def in_stock(fault: str):
        time.sleep(0.1 if fault == "downstream" else 0.002)
        return {"left": 3}


host, port = address.split(":")
uvicorn.run(app, host=host, port=int(port), log_level="warning")
