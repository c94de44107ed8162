apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  quoted.json: "{\"expr\": \"rate(\\nhttp_server_duration_milliseconds_count[5m])\"}"
  relay: |
    processors:
      semconv:
        disable: [db.name]
      k8s_attributes:
        extract:
          labels:
            - {key_regex: (.*), tag_name: k8s.pod.labels.$$1}
  table.json: |
    {"options": {"renameByName": {"http_target": "Path"}, "http_url": true}}
  alerts.yaml: |
    - expr: otel_http_server_duration_milliseconds_bucket{net_peer_name="a"}
      summary: 'http_url {{ .Labels.http_method }} {{ index $labels "http_scheme" }}'
