settings: {target: 1.45.0}
cases:
  older names go all the way:
    given: {spans: [{attributes: {rpc.grpc.status_code: 0, rpc.grpc.request.metadata.a: [x]}}, {attributes: {rpc.response.status_code: OK, rpc.request.metadata.a: [x]}}]}
    expect: {spans: [{attributes: {rpc.status_code: OK, rpc.request.header.a: [x]}}, {attributes: {rpc.status_code: OK, rpc.request.header.a: [x]}}]}
  messaging systems:
    given: {span: {attributes: {messaging.system: aws_sqs}}}
    expect: {span: {attributes: {messaging.system.name: aws.sqs}}}
  a metric:
    given: {metric: {name: db.client.connection.max, unit: "{connection}", sum: {dataPoints: [{asInt: 1}]}}}
    expect: {metric: {name: db.client.connection.limit, unit: "{connection}", sum: {dataPoints: [{asInt: 1}]}}}
  plain renames:
    given:
      span:
        attributes:
          faas.invocation_id: 0
          faas.time: 1
          system.device: 2
          messaging.eventhubs.message.enqueued_time: 3
          messaging.gcp_pubsub.message.ack_deadline: 4
          messaging.gcp_pubsub.message.ack_id: 5
          messaging.gcp_pubsub.message.delivery_attempt: 6
          messaging.gcp_pubsub.message.ordering_key: 7
          messaging.kafka.cluster.id: 8
          messaging.kafka.message.key: 9
          messaging.kafka.message.tombstone: 10
          messaging.kafka.offset: 11
          messaging.rabbitmq.destination.routing_key: 12
          messaging.rabbitmq.message.delivery_tag: 13
          messaging.rocketmq.consumption_model: 14
          messaging.rocketmq.message.delay_time_level: 15
          messaging.rocketmq.message.delivery_timestamp: 16
          messaging.rocketmq.message.group: 17
          messaging.rocketmq.message.keys: 18
          messaging.rocketmq.message.tag: 19
          messaging.rocketmq.message.type: 20
          messaging.rocketmq.namespace: 21
          messaging.servicebus.disposition_status: 22
          messaging.servicebus.message.delivery_count: 23
          messaging.servicebus.message.enqueued_time: 24
    expect:
      span:
        attributes:
          faas.invocation.id: 0
          faas.invocation.start_time: 1
          system.device.name: 2
          azure.eventhubs.message.enqueued_time: 3
          gcp.pubsub.message.ack_deadline: 4
          gcp.pubsub.message.ack_id: 5
          gcp.pubsub.message.delivery_attempt: 6
          gcp.pubsub.message.ordering_key: 7
          kafka.cluster.id: 8
          kafka.message.key: 9
          kafka.message.tombstone: 10
          kafka.offset: 11
          rabbitmq.destination.routing_key: 12
          rabbitmq.message.delivery_tag: 13
          rocketmq.consumption_model: 14
          rocketmq.message.delay_time_level: 15
          rocketmq.message.delivery_timestamp: 16
          rocketmq.message.group: 17
          rocketmq.message.keys: 18
          rocketmq.message.tag: 19
          rocketmq.message.type: 20
          rocketmq.namespace: 21
          azure.servicebus.disposition_status: 22
          azure.servicebus.message.delivery_count: 23
          azure.servicebus.message.enqueued_time: 24
