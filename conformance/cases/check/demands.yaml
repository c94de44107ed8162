cases:
  types:
    given: {span: {attributes: {server.port: "80", container.image.tags: [1], db.system.name: 3, azure.cosmosdb.operation.request_charge: 1, user.roles: []}}}
    expect: [type_mismatch container.image.tags, type_mismatch db.system.name, type_mismatch server.port]
  enums are open:
    given: {resource: {os.type: plan9, cloud.platform: azure_vm, host.arch: amd64}, span: {}}
    expect: [deprecated_enum_variant cloud.platform -> azure.vm, undefined_enum_variant os.type]
  units and instruments:
    given:
      metrics:
        - {name: jvm.class.count, unit: "1", sum: {dataPoints: [{}]}}
        - {name: jvm.class.loaded, unit: "{class}", sum: {dataPoints: [{}]}}
        - {name: jvm.class.unloaded, unit: "{class}", sum: {isMonotonic: true, dataPoints: [{}]}}
        - {name: jvm.cpu.time, unit: s, summary: {dataPoints: [{}]}}
    expect:
      - unexpected_instrument jvm.class.loaded -> counter
      - unexpected_instrument jvm.cpu.time -> counter
      - "unit_mismatch jvm.class.count -> {class}"
  the attributes of a point, whatever its kind of histogram:
    given:
      metric:
        name: http.server.request.duration
        unit: s
        exponentialHistogram:
          dataPoints: [{attributes: {http.request.method: GET, http.route: /, network.protocol.name: http, server.address: a, server.port: 1, error.type: x}}]
    expect:
      - conditionally_required_attribute_not_present http.response.status_code
      - opt_in_attribute_not_present user_agent.synthetic.type
      - recommended_attribute_not_present network.protocol.version
      - required_attribute_not_present url.scheme
  spans are recognised unaided:
    given:
      spans:
        - {kind: 3, attributes: {http.request.method: GET, server.address: a, server.port: 1}}
        - {kind: 2, attributes: {http.route: /, url.scheme: http, url.path: /}}
        - {kind: 3, attributes: {db.query.text: q, http.request.method: GET}}
        - {kind: 2, attributes: {rpc.method: a/b}}
        - {kind: 1, attributes: {http.route: /}}
    expect:
      - required_attribute_not_present db.system.name
      - required_attribute_not_present http.request.method
      - required_attribute_not_present rpc.system.name
      - required_attribute_not_present url.full
  a shape without a convention for the span's kind is passed over:
    given: {span: {kind: 2, attributes: {http.request.method: GET, db.namespace: a}}}
    expect: [required_attribute_not_present url.path, required_attribute_not_present url.scheme]
  a client span with an HTTP URL:
    given: {span: {kind: 3, attributes: {url.full: "https://a/b", server.address: a, server.port: 443}}}
    expect: [required_attribute_not_present http.request.method]
  a server span with an HTTP scheme:
    given: {span: {kind: 2, attributes: {url.path: /, url.scheme: http}}}
    expect: [required_attribute_not_present http.request.method]
  other schemes are not HTTP:
    given: {spans: [{kind: 3, attributes: {url.full: "ftp://a/b"}}, {kind: 2, attributes: {url.path: /, url.scheme: wss}}]}
    expect: []
  an attribute without a value is absent:
    given: {span: {kind: 3, attributes: {db.system.name: null}}}
    expect: [required_attribute_not_present db.system.name]
  the next release's name for a required attribute:
    given:
      metric:
        name: messaging.client.sent.messages
        unit: "{message}"
        sum: {isMonotonic: true, dataPoints: [{attributes: {messaging.system.name: kafka}}]}
    expect: [newer_than_registry messaging.system.name, required_attribute_not_present messaging.operation.name]
  the attributes of an event:
    given: {log: {eventName: session.start}}
    expect: [required_attribute_not_present session.id]
  the resource of a metric:
    flags: [--registry, registry]
    given:
      resource: {acme.till.id: null}
      metrics:
        - {name: acme.till.sales, unit: "{sale}", gauge: {dataPoints: [{attributes: {acme.lane: 1}}]}}
        - {name: acme.queue.length, unit: "{customer}", gauge: {dataPoints: [{attributes: {acme.lane: 1, server.address: a}}]}}
    expect:
      - entity_association_not_satisfied acme.queue.length
      - entity_conditionally_required_attribute_not_present acme.till.drawer
      - entity_opt_in_attribute_not_present acme.till.colour
      - entity_recommended_attribute_not_present acme.till.model
      - entity_required_attribute_not_present acme.till.id
  a company's registry:
    flags: [--registry, registry]
    given:
      resource: {acme.till.id: a, acme.register: b, acme.tag.Any-Thing: [c], acme.unheard_of: d}
      metric: {name: acme.queue.length, unit: "{customer}", gauge: {dataPoints: [{attributes: {acme.lane: fast}}]}}
    expect:
      - deprecated acme.register -> acme.till.id
      - missing_attribute acme.unheard_of
      - required_attribute_not_present server.address
      - type_mismatch acme.lane
