"""A user's suite: the real SDK, configured by the environment alone."""

import argparse
import time
from importlib import import_module

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

parser = argparse.ArgumentParser()
parser.add_argument("--ms", type=float, default=100)
parser.add_argument("--spans", type=int, default=60)
parser.add_argument("--protocol", default="http")
arguments = parser.parse_args()

exporters = import_module(f"opentelemetry.exporter.otlp.proto.{arguments.protocol}.trace_exporter")
# Some libraries put their own version in service.version.
provider = TracerProvider(resource=Resource.create({"service.version": "0.0.1"}))
provider.add_span_processor(BatchSpanProcessor(exporters.OTLPSpanExporter()))
tracer = provider.get_tracer("suite")
for number in range(arguments.spans):
    end = time.time_ns()
    duration = round((arguments.ms + number % 5) * 1e6)
    tracer.start_span("answer", start_time=end - duration).end(end)
provider.shutdown()
print("the suite ran")
