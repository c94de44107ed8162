# Stands for the user's backend. The demo fills in the path.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:0

exporters:
  file:

service:
  telemetry:
    metrics:
      level: none
  pipelines:
    traces: &record
      receivers: [otlp]
      exporters: [file]
    metrics: *record
    logs: *record
