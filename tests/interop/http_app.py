"""Serves HTTP and calls itself, with OpenTelemetry's instrumentations on both sides.

OTEL_SEMCONV_STABILITY_OPT_IN picks their names, and the SDK's own variables say where to export.
"""

import socket
import sys
import threading
from typing import Any

import requests
import uvicorn
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.asgi import OpenTelemetryMiddleware
from opentelemetry.instrumentation.requests import RequestsInstrumentor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


async def shop(_scope: Any, _receive: Any, send: Any) -> None:
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b""})


def main(port: int) -> None:
    traces = TracerProvider()
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    reader = PeriodicExportingMetricReader(OTLPMetricExporter())
    metrics = MeterProvider(metric_readers=[reader])

    instrumentor = RequestsInstrumentor()  # type: ignore[no-untyped-call]
    instrumentor.instrument(tracer_provider=traces, meter_provider=metrics)
    app = OpenTelemetryMiddleware(
        shop,
        tracer_provider=traces,
        meter_provider=metrics,
        exclude_spans=["receive", "send"],
    )
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error"))
    listener = socket.create_server(("127.0.0.1", port))
    serving = threading.Thread(target=server.run, args=([listener],))
    serving.start()
    try:
        url = f"http://127.0.0.1:{port}/orders?page=2"
        requests.get(url, timeout=60).raise_for_status()
    finally:
        server.should_exit = True
        serving.join()
    traces.shutdown()
    metrics.shutdown()


if __name__ == "__main__":
    main(int(sys.argv[1]))
