# The migrations that the schema file and the registry leave out, or that a plain rename gets wrong.
# Every other rename comes from conventions.json. docs/semconv.md explains the keys.
#
# Where several legacy names of one record lead to the same name, the first rule here wins.

# Renames in the registry or the schema file that would corrupt unrelated data.
ignore: [state, pool.name, io.state]

attributes:
  # Network
  - {since: 1.21.0, from: http.client_ip, to: client.address}
  - {since: 1.21.0, from: net.peer.name, to: server.address, at: &calling [client_span, producer_span, consumer_span, client_metric]}
  - {since: 1.21.0, from: net.peer.port, to: server.port, at: *calling}
  - {since: 1.21.0, from: net.peer.name, to: client.address, at: &called [server_span, server_metric], one_way: true}
  - {since: 1.21.0, from: net.peer.port, to: client.port, at: *called}
  - {since: 1.21.0, from: net.host.name, to: server.address, except: *calling}
  - {since: 1.21.0, from: net.host.port, to: server.port, except: *calling}
  - {since: 1.21.0, from: http.server_name, to: server.address, and: server.port, convert: host_port, except: *calling, one_way: true}
  - {since: 1.22.0, from: net.sock.peer.addr, to: network.peer.address}
  - {since: 1.22.0, from: net.sock.peer.addr, to: client.address, at: [server_span], unless: [network.peer.address], one_way: true}
  - {since: 1.22.0, from: net.peer.ip, to: network.peer.address, one_way: true}
  - {since: 1.22.0, from: net.peer.ip, to: client.address, at: [server_span], unless: [network.peer.address], one_way: true}
  - {since: 1.22.0, from: net.sock.peer.port, to: network.peer.port}
  - {since: 1.22.0, from: net.sock.host.addr, to: network.local.address}
  - {since: 1.22.0, from: net.sock.host.port, to: network.local.port}
  - {since: 1.21.0, from: net.protocol.version, to: network.protocol.version, values: {"2.0": "2", "3.0": "3"}}
  - {since: 1.21.0, from: net.transport, to: network.transport, only: true, values: {ip_tcp: tcp, ip_udp: udp, pipe: pipe, unix: unix}}
  - {since: 1.21.0, from: net.transport, to: network.transport, only: true, values: {tcp: tcp, udp: udp}, one_way: true}
  - {since: 1.21.0, from: net.sock.family, to: network.type, only: true, values: {inet: ipv4, inet6: ipv6}}
  - {since: 1.21.0, from: net.sock.family, to: network.transport, only: true, values: {unix: unix}, one_way: true}

  # HTTP
  - {since: 1.21.0, from: http.method, to: http.request.method, and: http.request.method_original, convert: http_method}
  - {since: 1.21.0, from: http.url, to: url.full, convert: redact_credentials}
  - since: 1.21.0
    from: http.url
    to: server.address
    and: server.port
    convert: url_host
    at: [client_span]
    unless: [server.address, url.full]
    one_way: true
  - {since: 1.21.0, from: http.host, to: server.address, and: server.port, convert: host_port, one_way: true}
  - {since: 1.27.0, from: tls.client.server_name, to: server.address, one_way: true}
  - {since: 1.21.0, from: http.target, to: url.path, and: url.query, convert: split_target}
  - {since: 1.19.0, from: http.user_agent, to: user_agent.original}
  - since: 1.21.0
    from: http.flavor
    to: network.protocol.version
    only: true
    values: {"1.0": "1.0", "1.1": "1.1", "2.0": "2", "3.0": "3"}
    back_beside: http.request.method
  - {since: 1.21.0, from: http.flavor, to: network.protocol.version, only: true, values: {"2": "2", "3": "3"}, one_way: true}
  - {since: 1.21.0, from: http.flavor, to: network.protocol.name, only: true, values: {SPDY: spdy, QUIC: quic}, one_way: true}
  - {since: 1.21.0, from: http.request_content_length, to: http.request.body.size}
  - {since: 1.21.0, from: http.response_content_length, to: http.response.body.size}

  # Databases
  - since: 1.30.0
    from: db.system
    to: db.system.name
    values:
      adabas: softwareag.adabas
      cache: intersystems.cache
      cosmosdb: azure.cosmosdb
      db2: ibm.db2
      dynamodb: aws.dynamodb
      firebird: firebirdsql
      h2: h2database
      hanadb: sap.hana
      informix: ibm.informix
      ingres: actian.ingres
      intersystems_cache: intersystems.cache
      maxdb: sap.maxdb
      mssql: microsoft.sql_server
      netezza: ibm.netezza
      oracle: oracle.db
      redshift: aws.redshift
      spanner: gcp.spanner
  - {since: 1.25.0, from: db.mssql.instance_name, with: db.name, to: db.namespace, convert: {qualify: "|"}, back_beside: db.system.name=microsoft.sql_server}
  - {since: 1.25.0, from: db.name, to: db.namespace}
  - {since: 1.25.0, from: db.redis.database_index, to: db.namespace, convert: text, one_way: true}
  - {since: 1.25.0, from: db.sql.table, to: db.collection.name}
  - {since: 1.28.0, from: db.cosmosdb.status_code, to: db.response.status_code, convert: text, one_way: true}

  # RPC
  - {since: 1.39.0, from: rpc.system, to: rpc.system.name, values: {apache_dubbo: dubbo, connect_rpc: connectrpc}}
  - {since: 1.39.0, from: rpc.service, with: rpc.method, to: rpc.method, convert: {qualify: /}}
  - since: 1.39.0
    from: rpc.grpc.status_code
    to: rpc.response.status_code
    convert: text
    values:
      "0": OK
      "1": CANCELLED
      "2": UNKNOWN
      "3": INVALID_ARGUMENT
      "4": DEADLINE_EXCEEDED
      "5": NOT_FOUND
      "6": ALREADY_EXISTS
      "7": PERMISSION_DENIED
      "8": RESOURCE_EXHAUSTED
      "9": FAILED_PRECONDITION
      "10": ABORTED
      "11": OUT_OF_RANGE
      "12": UNIMPLEMENTED
      "13": INTERNAL
      "14": UNAVAILABLE
      "15": DATA_LOSS
      "16": UNAUTHENTICATED
  - {since: 1.39.0, from: rpc.jsonrpc.error_code, to: rpc.response.status_code, convert: text, one_way: true}

  # Messaging
  - {since: 1.25.0, from: messaging.operation, to: messaging.operation.type, values: {publish: send, deliver: process, process: process}}
  - {since: 1.26.0, from: messaging.operation, to: messaging.operation.name, unless: [messaging.operation.type], one_way: true}
  - {since: 1.25.0, from: messaging.kafka.destination.partition, to: messaging.destination.partition.id, convert: text, one_way: true}
  - {since: 1.27.0, from: messaging.rocketmq.client_group, to: messaging.consumer.group.name, at: [consumer_span], one_way: true}

  # Code. An empty separator is that of the resource's `telemetry.sdk.language`.
  - {since: 1.30.0, from: code.namespace, with: code.function, to: code.function.name, convert: {qualify: ""}}
  - {since: 1.30.0, from: code.function, to: code.function.name}

  # Kubernetes and containers
  - {since: 1.25.0, from: k8s.pod.annotations, to: k8s.pod.annotation, prefix: true}
  - {since: 1.32.0, from: k8s.node.labels, to: k8s.node.label, prefix: true}
  - {since: 1.32.0, from: k8s.node.annotations, to: k8s.node.annotation, prefix: true}
  - {since: 1.32.0, from: k8s.namespace.labels, to: k8s.namespace.label, prefix: true}
  - {since: 1.32.0, from: k8s.namespace.annotations, to: k8s.namespace.annotation, prefix: true}
  - {since: 1.22.0, from: container.image.tag, to: container.image.tags, convert: list}

  # Generative AI
  - since: 1.37.0
    from: gen_ai.system
    to: gen_ai.provider.name
    values:
      az.ai.inference: azure.ai.inference
      az.ai.openai: azure.ai.openai
      gemini: gcp.gemini
      vertex_ai: gcp.vertex_ai
      xai: x_ai

  # Others
  - {since: 1.37.0, from: enduser.role, to: user.roles, convert: list}
  - {since: 1.30.0, from: event.name, to: event_name, convert: event_name, at: [log_record], one_way: true}
  - {since: 1.27.0, from: system.cpu.state, to: cpu.mode, values: &modes {kernel: system, wait: iowait}, one_way: true}
  - {since: 1.27.0, from: process.cpu.state, to: cpu.mode, values: *modes, one_way: true}
  - {since: 1.27.0, from: container.cpu.state, to: cpu.mode, values: *modes, one_way: true}
  - {since: 1.30.0, from: system.network.state, to: network.connection.state, values: {close: closed, syn_recv: syn_received}}
  - {since: 1.22.0, from: cpu, to: system.cpu.logical_number, convert: cpu_number, metrics: [system.cpu.time, system.cpu.utilization]}
  - {since: 1.23.0, from: daemon, to: jvm.thread.daemon, metrics: [jvm.thread.count]}
  - {since: 1.29.0, from: system.device, to: network.interface.name, metrics: [container.network.io], one_way: true}

  # 1.45, which is newer than conventions.json
  - {since: 1.45.0, from: rpc.response.status_code, to: rpc.status_code}
  - {since: 1.45.0, from: rpc.request.metadata, to: rpc.request.header, prefix: true}
  - since: 1.45.0
    from: messaging.system
    to: messaging.system.name
    values:
      aws_sqs: aws.sqs
      eventgrid: azure.eventgrid
      eventhubs: azure.eventhubs
      gcp_pubsub: gcp.pubsub
      servicebus: azure.servicebus
  - {since: 1.45.0, from: faas.invocation_id, to: faas.invocation.id}
  - {since: 1.45.0, from: faas.time, to: faas.invocation.start_time}
  - {since: 1.45.0, from: system.device, to: system.device.name}
  - {since: 1.45.0, from: messaging.eventhubs.message.enqueued_time, to: azure.eventhubs.message.enqueued_time}
  - {since: 1.45.0, from: messaging.gcp_pubsub.message.ack_deadline, to: gcp.pubsub.message.ack_deadline}
  - {since: 1.45.0, from: messaging.gcp_pubsub.message.ack_id, to: gcp.pubsub.message.ack_id}
  - {since: 1.45.0, from: messaging.gcp_pubsub.message.delivery_attempt, to: gcp.pubsub.message.delivery_attempt}
  - {since: 1.45.0, from: messaging.gcp_pubsub.message.ordering_key, to: gcp.pubsub.message.ordering_key}
  - {since: 1.45.0, from: messaging.kafka.cluster.id, to: kafka.cluster.id}
  - {since: 1.45.0, from: messaging.kafka.message.key, to: kafka.message.key}
  - {since: 1.45.0, from: messaging.kafka.message.tombstone, to: kafka.message.tombstone}
  - {since: 1.45.0, from: messaging.kafka.offset, to: kafka.offset}
  - {since: 1.45.0, from: messaging.rabbitmq.destination.routing_key, to: rabbitmq.destination.routing_key}
  - {since: 1.45.0, from: messaging.rabbitmq.message.delivery_tag, to: rabbitmq.message.delivery_tag}
  - {since: 1.45.0, from: messaging.rocketmq.consumption_model, to: rocketmq.consumption_model}
  - {since: 1.45.0, from: messaging.rocketmq.message.delay_time_level, to: rocketmq.message.delay_time_level}
  - {since: 1.45.0, from: messaging.rocketmq.message.delivery_timestamp, to: rocketmq.message.delivery_timestamp}
  - {since: 1.45.0, from: messaging.rocketmq.message.group, to: rocketmq.message.group}
  - {since: 1.45.0, from: messaging.rocketmq.message.keys, to: rocketmq.message.keys}
  - {since: 1.45.0, from: messaging.rocketmq.message.tag, to: rocketmq.message.tag}
  - {since: 1.45.0, from: messaging.rocketmq.message.type, to: rocketmq.message.type}
  - {since: 1.45.0, from: messaging.rocketmq.namespace, to: rocketmq.namespace}
  - {since: 1.45.0, from: messaging.servicebus.disposition_status, to: azure.servicebus.disposition_status}
  - {since: 1.45.0, from: messaging.servicebus.message.delivery_count, to: azure.servicebus.message.delivery_count}
  - {since: 1.45.0, from: messaging.servicebus.message.enqueued_time, to: azure.servicebus.message.enqueued_time}

# A metric takes the unit of its new name. `was` is the unit of the old one, where the registry
# lacks it or has it wrong.
metrics:
  - {since: 1.22.0, from: http.client.duration, to: http.client.request.duration, was: ms}
  - {since: 1.22.0, from: http.server.duration, to: http.server.request.duration, was: ms}
  - {since: 1.22.0, from: http.client.request.size, to: http.client.request.body.size}
  - {since: 1.22.0, from: http.client.response.size, to: http.client.response.body.size}
  - {since: 1.26.0, from: db.client.connections.create_time, to: db.client.connection.create_time, was: ms}
  - {since: 1.26.0, from: db.client.connections.use_time, to: db.client.connection.use_time, was: ms}
  - {since: 1.26.0, from: db.client.connections.wait_time, to: db.client.connection.wait_time, was: ms}
  - {since: 1.39.0, from: rpc.client.duration, to: rpc.client.call.duration, was: ms}
  - {since: 1.39.0, from: rpc.server.duration, to: rpc.server.call.duration, was: ms}
  - {since: 1.24.0, from: process.runtime.jvm.memory.usage, to: jvm.memory.used}
  - {since: 1.24.0, from: process.runtime.jvm.memory.usage_after_last_gc, to: jvm.memory.used_after_last_gc}
  - since: 1.27.0
    from: messaging.publish.duration
    to: messaging.client.operation.duration
    add: {messaging.operation.name: publish, messaging.operation.type: send}
  - since: 1.27.0
    from: messaging.receive.duration
    to: messaging.client.operation.duration
    add: {messaging.operation.name: receive, messaging.operation.type: receive}
  - {since: 1.27.0, from: messaging.receive.messages, to: messaging.client.consumed.messages, add: {messaging.operation.name: receive}}
  - {since: 1.27.0, from: messaging.process.messages, to: messaging.client.consumed.messages, add: {messaging.operation.name: process}}
  - {since: 1.35.0, from: k8s.node.condition_ready, to: &condition k8s.node.condition.status, convert: node_condition, add: {k8s.node.condition.type: Ready}}
  - {since: 1.35.0, from: k8s.node.condition_disk_pressure, to: *condition, convert: node_condition, add: {k8s.node.condition.type: DiskPressure}}
  - {since: 1.35.0, from: k8s.node.condition_memory_pressure, to: *condition, convert: node_condition, add: {k8s.node.condition.type: MemoryPressure}}
  - {since: 1.35.0, from: k8s.node.condition_pid_pressure, to: *condition, convert: node_condition, add: {k8s.node.condition.type: PIDPressure}}
  - {since: 1.35.0, from: k8s.node.condition_network_unavailable, to: *condition, convert: node_condition, add: {k8s.node.condition.type: NetworkUnavailable}}
  # These three were the names for three releases only, so no dashboard is likely to need them.
  - {since: 1.34.0, from: cpu.time, to: system.cpu.time, one_way: true}
  - {since: 1.34.0, from: cpu.utilization, to: system.cpu.utilization, one_way: true}
  - {since: 1.34.0, from: cpu.frequency, to: system.cpu.frequency, was: Hz, one_way: true}
  - {since: 1.39.0, from: system.linux.memory.available, to: system.memory.linux.available, was: By}
  - {since: 1.39.0, from: system.linux.memory.slab.usage, to: system.memory.linux.slab.usage, was: By}
  - {since: 1.45.0, from: db.client.connection.max, to: db.client.connection.limit}
