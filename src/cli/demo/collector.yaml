# The demo fills in the addresses and paths.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:0
  prometheus:

processors:
  k8s_attributes:
  gpu:
  k8s_signals:
  semconv:
  batch:

exporters:
  otlp_grpc:
    tls:
      insecure: true
  file:

extensions:
  status:
    endpoint: 127.0.0.1:0

service:
  extensions: [status]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces: &enrich
      receivers: [otlp]
      processors: [k8s_attributes, gpu, k8s_signals, semconv, batch]
      exporters: [otlp_grpc]
    logs: *enrich
    metrics:
      <<: *enrich
      receivers: [prometheus]

    traces/before: &record
      receivers: [otlp]
      exporters: [file]
    logs/before: *record
    metrics/before:
      <<: *record
      receivers: [prometheus]
