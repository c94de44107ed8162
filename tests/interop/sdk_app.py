"""Sends a span, a metric and a log record through the OpenTelemetry Python SDK.

Usage: sdk_app.py grpc|http. The SDK's own environment variables say where to.
"""

import importlib
import sys

from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

LEGACY: dict[str, str | int] = {"http.method": "GET", "http.status_code": 200}


def main(transport: str) -> None:
    package = f"opentelemetry.exporter.otlp.proto.{transport}"
    spans = importlib.import_module(f"{package}.trace_exporter").OTLPSpanExporter()
    points = importlib.import_module(f"{package}.metric_exporter").OTLPMetricExporter()
    records = importlib.import_module(f"{package}.log_exporter").OTLPLogExporter()

    traces = TracerProvider()
    traces.add_span_processor(BatchSpanProcessor(spans))
    traces.get_tracer("app").start_span("GET /", attributes=LEGACY).end()
    traces.shutdown()

    metrics = MeterProvider(metric_readers=[PeriodicExportingMetricReader(points)])
    metrics.get_meter("app").create_histogram("wait", unit="s").record(0.25, LEGACY)
    metrics.shutdown()

    logs = LoggerProvider()
    logs.add_log_record_processor(BatchLogRecordProcessor(records))
    logs.get_logger("app").emit(body="served", attributes=LEGACY)
    logs.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
