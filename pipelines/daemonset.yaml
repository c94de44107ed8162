# One on each node: takes OTLP from the node's pods, and adds their Kubernetes attributes.
# Needs OTLP_ENDPOINT, K8S_POD_IP (status.podIP), K8S_NODE_NAME (spec.nodeName), and a ClusterRole
# with `list` and `watch` on `pods`.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: "[${env:K8S_POD_IP}]:4317"
      http:
        endpoint: "[${env:K8S_POD_IP}]:4318"

processors:
  k8s_attributes:
    filter:
      node_from_env_var: K8S_NODE_NAME
  semconv:
  batch:

exporters:
  otlp_http:
    endpoint: ${env:OTLP_ENDPOINT}

extensions:
  health_check:
    endpoint: "[${env:K8S_POD_IP}]:13133"

service:
  extensions: [health_check]
  pipelines:
    traces: &pipeline
      receivers: [otlp]
      processors: [k8s_attributes, semconv, batch]
      exporters: [otlp_http]
    metrics: *pipeline
    logs: *pipeline
