# Beside one app: takes its OTLP on localhost, renames legacy attributes, and sends it on.
# Needs OTLP_ENDPOINT, such as https://backend:4318, and no permission in the cluster.
receivers:
  otlp:
    protocols:
      grpc:
      http:

processors:
  semconv:
  batch:

exporters:
  otlp_http:
    endpoint: ${env:OTLP_ENDPOINT}

service:
  pipelines:
    traces: &pipeline
      receivers: [otlp]
      processors: [semconv, batch]
      exporters: [otlp_http]
    metrics: *pipeline
    logs: *pipeline
