cases:
  deprecated attributes:
    given: {span: {kind: 2, attributes: {http.method: GET, http.target: /, net.peer.name: a, db.user: ann}}}
    expect:
      - deprecated db.user
      - deprecated http.method -> http.request.method
      - deprecated http.target -> url.path
      - deprecated net.peer.name -> client.address
  a name with no successor on this side:
    given: {span: {kind: 3, attributes: {net.host.name: a, net.peer.name: b}}}
    expect: [deprecated net.host.name, deprecated net.peer.name -> server.address]
  legacy template keys:
    given: {resource: {k8s.pod.labels.app: a, k8s.node.annotations.x: b, k8s.pod.label.App/x: c, container.image.tag: v1}, span: {}}
    expect:
      - deprecated container.image.tag -> container.image.tags
      - deprecated k8s.node.annotations.x -> k8s.node.annotation.x
      - deprecated k8s.pod.labels.app -> k8s.pod.label.app
      - template_attribute k8s.pod.label.App/x
  deprecated metrics, and bare keys only where they belong:
    given:
      metrics:
        - {name: http.server.duration, unit: ms, histogram: {dataPoints: [{}]}}
        - {name: db.client.connections.usage, sum: {dataPoints: [{attributes: {state: idle}}]}}
        - {name: shop.workers, gauge: {dataPoints: [{attributes: {pool.name: a}}]}}
    expect:
      - deprecated db.client.connections.usage -> db.client.connection.count
      - deprecated http.server.duration -> http.server.request.duration
      - deprecated state -> db.client.connection.state
  events:
    given: {logs: [{eventName: az.resource.log}, {eventName: http.client.oops}, {eventName: shop.paid}]}
    expect: [deprecated az.resource.log -> azure.resource.log, missing_event http.client.oops]
  names that moved to another repository:
    given: {span: {attributes: {gen_ai.request.model: m, gen_ai.added.since: x, gen_ai.system: openai}}}
    expect: [deprecated gen_ai.system -> gen_ai.provider.name, not_stable gen_ai.request.model]
  names of the next release:
    given: {span: {attributes: {rpc.status_code: OK, rpc.response.header.a: [b], rpc.response.trailer.a: [b], server.service.name: a, server.service.colour: b}}}
    expect:
      - missing_attribute server.service.colour
      - newer_than_registry rpc.response.header.a
      - newer_than_registry rpc.response.trailer.a
      - newer_than_registry rpc.status_code
      - newer_than_registry server.service.name
  unknown names in the conventions' namespaces:
    given: {metric: {name: http.server.happiness, gauge: {dataPoints: [{attributes: {k8s.pod.mood: a, url.path.depth: 1, db.Shard Key: b}}]}}}
    expect:
      - extends_namespace db.Shard Key
      - extends_namespace k8s.pod.mood
      - illegal_namespace url.path.depth
      - invalid_format db.Shard Key
      - missing_attribute db.Shard Key
      - missing_attribute k8s.pod.mood
      - missing_attribute url.path.depth
      - missing_metric http.server.happiness
  likely typos:
    given: {span: {attributes: {http.reqest.method: GET, sevrice.version: a, http.response.statusCode: 200, post.name: b}}}
    expect:
      - invalid_format http.response.statusCode
      - missing_attribute http.reqest.method -> http.request.method
      - missing_attribute http.response.statusCode -> http.response.status_code
      - missing_attribute sevrice.version -> service.version
  private names:
    given: &private {span: {attributes: {shop.cart.id: a, app.order.id: b, state: c}, events: [{name: Cache miss}]}}
    expect: [missing_namespace state]
  private names, when asked:
    flags: [--strict]
    given: *private
    expect: [missing_attribute app.order.id, missing_attribute shop.cart.id, missing_attribute state]
