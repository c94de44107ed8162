settings: {target: 1.44.0}
cases:
  labels that only look like old keys:
    given: {metric: {name: node_systemd_units, gauge: {dataPoints: [{asInt: 1, attributes: {state: idle, type: a, pool.name: b, http_method: GET, db_name: c}}]}}}
  slips and dead ends of the schema file:
    given: {span: {attributes: {enduser.id: ann, io.state: idle, message.type: SENT, net.sock.peer.name: a}}}
  a name that was given back:
    given: {metrics: [{name: system.cpu.time, unit: s, sum: {dataPoints: [{asInt: 1}]}}, {name: cpu.utilization, unit: "1", gauge: {dataPoints: [{asInt: 1}]}}]}
    expect: {metrics: [{name: system.cpu.time, unit: s, sum: {dataPoints: [{asInt: 1}]}}, {name: system.cpu.utilization, unit: "1", gauge: {dataPoints: [{asInt: 1}]}}]}
  body sizes:
    given: {span: {attributes: {http.request_content_length: 1, http.response_content_length: 2}}}
    expect: {span: {attributes: {http.request.body.size: 1, http.response.body.size: 2}}}
  gRPC:
    given: {span: {attributes: {rpc.system: grpc, rpc.service: shop.Cart, rpc.method: Add, rpc.grpc.status_code: 4, rpc.grpc.request.metadata.id: [a]}}}
    expect: {span: {attributes: {rpc.system.name: grpc, rpc.method: shop.Cart/Add, rpc.response.status_code: DEADLINE_EXCEEDED, rpc.request.metadata.id: [a]}}}
  other RPC:
    given: {span: {attributes: {rpc.system: apache_dubbo, rpc.service: Cart, rpc.method: Cart/Add, rpc.jsonrpc.error_code: -32600}}}
    expect: {span: {attributes: {rpc.system.name: dubbo, rpc.method: Cart/Add, rpc.response.status_code: "-32600"}}}
  messaging:
    given:
      spans:
        - {kind: 4, attributes: {messaging.operation: publish, messaging.kafka.destination.partition: 0, messaging.rocketmq.client_group: g}}
        - {kind: 5, attributes: {messaging.operation.type: deliver, messaging.kafka.partition: 2, messaging.rocketmq.client_group: g}}
    expect:
      spans:
        - {kind: 4, attributes: {messaging.operation.type: send, messaging.operation.name: publish, messaging.destination.partition.id: "0", messaging.rocketmq.client_group: g}}
        - {kind: 5, attributes: {messaging.operation.type: process, messaging.destination.partition.id: "2", messaging.consumer.group.name: g}}
  generative AI:
    given: {span: {attributes: {gen_ai.system: vertex_ai, gen_ai.usage.prompt_tokens: 7, gen_ai.openai.request.seed: 1, gen_ai.request.model: m}}}
    expect: {span: {attributes: {gen_ai.provider.name: gcp.vertex_ai, gen_ai.usage.input_tokens: 7, gen_ai.request.seed: 1, gen_ai.request.model: m}}}
  values, types and events:
    given:
      resource: {cloud.platform: azure_vm, container.runtime: containerd, container.labels.app: a}
      log: {eventName: az.resource.log, attributes: {enduser.role: admin, system.network.state: syn_recv}}
    expect:
      resource: {cloud.platform: azure.vm, container.runtime.name: containerd, container.label.app: a}
      log: {eventName: azure.resource.log, attributes: {user.roles: [admin], network.connection.state: syn_received}}
  CPU states:
    given: {logs: [{attributes: {system.cpu.state: wait}}, {attributes: {process.cpu.state: user}}, {attributes: {container.cpu.state: kernel}}]}
    expect: {logs: [{attributes: {cpu.mode: iowait}}, {attributes: {cpu.mode: user}}, {attributes: {cpu.mode: system}}]}
  one bare key has many successors:
    given:
      metrics:
        - {name: system.cpu.time, unit: s, sum: {dataPoints: [{asInt: 1, attributes: {state: wait}}]}}
        - {name: db.client.connections.usage, sum: {dataPoints: [{asInt: 1, attributes: {state: idle, pool.name: p}}]}}
    expect:
      metrics:
        - {name: system.cpu.time, unit: s, sum: {dataPoints: [{asInt: 1, attributes: {cpu.mode: iowait}}]}}
        - name: db.client.connection.count
          unit: "{connection}"
          sum: {dataPoints: [{asInt: 1, attributes: {db.client.connection.state: idle, db.client.connection.pool.name: p}}]}
  durations and sizes:
    given:
      metrics:
        - {name: rpc.client.duration, unit: ms, histogram: &ms {dataPoints: [{count: 1, sum: 1500}]}}
        - {name: rpc.server.duration, unit: ms, histogram: *ms}
        - {name: db.client.connections.create_time, unit: ms, histogram: *ms}
        - {name: db.client.connections.use_time, unit: ms, histogram: *ms}
        - {name: db.client.connections.wait_time, unit: ms, summary: {dataPoints: [{count: 1, sum: 1500, quantileValues: [{quantile: 0.5, value: 1500}]}]}}
        - {name: http.client.request.size, unit: By, histogram: *ms}
        - {name: http.client.response.size, unit: By, histogram: *ms}
    expect:
      metrics:
        - {name: rpc.client.call.duration, unit: s, histogram: &s {dataPoints: [{count: 1, sum: 1.5}]}}
        - {name: rpc.server.call.duration, unit: s, histogram: *s}
        - {name: db.client.connection.create_time, unit: s, histogram: *s}
        - {name: db.client.connection.use_time, unit: s, histogram: *s}
        - {name: db.client.connection.wait_time, unit: s, summary: {dataPoints: [{count: 1, sum: 1.5, quantileValues: [{quantile: 0.5, value: 1.5}]}]}}
        - {name: http.client.request.body.size, unit: By, histogram: *ms}
        - {name: http.client.response.body.size, unit: By, histogram: *ms}
  metrics that become one keep their series apart:
    given:
      metrics:
        - {name: messaging.publish.duration, unit: s, histogram: {dataPoints: [{count: 1}]}}
        - {name: messaging.receive.duration, unit: s, histogram: {dataPoints: [{count: 2}]}}
        - {name: messaging.receive.messages, sum: {dataPoints: [{asInt: 3}]}}
        - {name: messaging.process.messages, sum: {dataPoints: [{asInt: 4}]}}
    expect:
      metrics:
        - name: messaging.client.operation.duration
          unit: s
          histogram:
            dataPoints:
              - {count: 1, attributes: {messaging.operation.name: publish, messaging.operation.type: send}}
              - {count: 2, attributes: {messaging.operation.name: receive, messaging.operation.type: receive}}
        - name: messaging.client.consumed.messages
          unit: "{message}"
          sum: {dataPoints: [{asInt: 3, attributes: {messaging.operation.name: receive}}, {asInt: 4, attributes: {messaging.operation.name: process}}]}
  node conditions become one metric of states:
    given:
      metrics:
        - {name: k8s.node.condition_ready, gauge: {dataPoints: [{asInt: 1}]}}
        - {name: k8s.node.condition_disk_pressure, gauge: {dataPoints: [{asInt: 0}]}}
        - {name: k8s.node.condition_memory_pressure, gauge: {dataPoints: [{asInt: -1}]}}
        - {name: k8s.node.condition_pid_pressure, gauge: {dataPoints: [{asInt: 0}]}}
        - {name: k8s.node.condition_network_unavailable, gauge: {dataPoints: [{asInt: 0}]}}
    expect:
      metric:
        name: k8s.node.condition.status
        unit: "{node}"
        sum:
          aggregationTemporality: 2
          dataPoints:
            - {asInt: 1, attributes: {k8s.node.condition.type: Ready, k8s.node.condition.status: "true"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: Ready, k8s.node.condition.status: "false"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: Ready, k8s.node.condition.status: "unknown"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: DiskPressure, k8s.node.condition.status: "true"}}
            - {asInt: 1, attributes: {k8s.node.condition.type: DiskPressure, k8s.node.condition.status: "false"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: DiskPressure, k8s.node.condition.status: "unknown"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: MemoryPressure, k8s.node.condition.status: "true"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: MemoryPressure, k8s.node.condition.status: "false"}}
            - {asInt: 1, attributes: {k8s.node.condition.type: MemoryPressure, k8s.node.condition.status: "unknown"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: PIDPressure, k8s.node.condition.status: "true"}}
            - {asInt: 1, attributes: {k8s.node.condition.type: PIDPressure, k8s.node.condition.status: "false"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: PIDPressure, k8s.node.condition.status: "unknown"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: NetworkUnavailable, k8s.node.condition.status: "true"}}
            - {asInt: 1, attributes: {k8s.node.condition.type: NetworkUnavailable, k8s.node.condition.status: "false"}}
            - {asInt: 0, attributes: {k8s.node.condition.type: NetworkUnavailable, k8s.node.condition.status: "unknown"}}
  a CPU's number is a number:
    given: {metric: {name: cpu.time, unit: s, sum: {dataPoints: [{attributes: {cpu: cpu0}}, {attributes: {cpu: 1}}, {attributes: {cpu: all}}]}}}
    expect:
      metric:
        name: system.cpu.time
        unit: s
        sum: {dataPoints: [{attributes: {cpu.logical_number: 0}}, {attributes: {cpu.logical_number: 1}}, {attributes: {cpu: all}}]}
  old units that the registry has wrong:
    given:
      metrics:
        - {name: cpu.frequency, gauge: &one {dataPoints: [{asInt: 1}]}}
        - {name: system.linux.memory.available, gauge: *one}
        - {name: system.linux.memory.slab.usage, gauge: *one}
    expect:
      metrics:
        - {name: system.cpu.frequency, unit: Hz, gauge: *one}
        - {name: system.memory.linux.available, unit: By, gauge: *one}
        - {name: system.memory.linux.slab.usage, unit: By, gauge: *one}
  no attribute is added that would make two series one:
    given: {metric: {name: messaging.receive.messages, sum: &two {dataPoints: [{asInt: 1}, {asInt: 2, attributes: {messaging.operation.name: receive}}]}}}
    expect: {metric: {name: messaging.client.consumed.messages, unit: "{message}", sum: *two}}
  a container's network device is an interface:
    given: {metric: {name: container.network.io, sum: {dataPoints: [{attributes: {system.device: eth0}}]}}}
    expect: {metric: {name: container.network.io, sum: {dataPoints: [{attributes: {network.interface.name: eth0}}]}}}
