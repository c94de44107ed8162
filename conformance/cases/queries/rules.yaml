apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: shop
spec:
  groups:
    - name: shop
      rules:
        # http_server_duration_milliseconds is only mentioned here.
        - alert: Slow
          expr: |
            histogram_quantile(0.99,
              sum by (le, http_method) (rate(http_server_duration_milliseconds_bucket[5m]))) > 250
          annotations:
            summary: "http_method {{ $labels.http_method }} is slow"
        - record: job:http_server_duration_milliseconds_count:rate5m
          expr: rate(http_client_duration_milliseconds_count{net_peer_name="pay"}[5m])
        - alert: Heap
          expr: process_runtime_jvm_memory_usage_bytes{type="heap", k8s_pod_labels_app="shop"} > 1e9
        - alert: Untouched
          expr: node_systemd_units{state="failed", type="mount"} + rpc_server_duration_milliseconds_count
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: collector
data:
  collector.yaml: |
    processors:
      # http.url is only mentioned here.
      semconv:
        rename: {db.name: db.name}
      filter:
        traces:
          span:
            - attributes["http.target"] == "/health"
