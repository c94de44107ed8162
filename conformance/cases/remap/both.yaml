settings: {emit: both, target: latest}
cases:
  old names get new ones:
    given: {span: {kind: 3, attributes: {http.method: GET, http.target: "/a?b", net.peer.name: api, db.system: mssql}}}
    expect: &client
      span:
        kind: 3
        attributes:
          {http.method: GET, http.target: "/a?b", net.peer.name: api, db.system: mssql,
           http.request.method: GET, url.path: /a, url.query: b, server.address: api, db.system.name: microsoft.sql_server}
  new names get old ones:
    given: {span: {kind: 3, attributes: {http.request.method: GET, url.path: /a, url.query: b, server.address: api, db.system.name: microsoft.sql_server}}}
    expect: *client
  the old name depends on the side:
    given: {span: {kind: 2, attributes: {server.address: me, client.address: you}}}
    expect: {span: {kind: 2, attributes: {server.address: me, client.address: you, net.host.name: me, http.client_ip: you}}}
  types and prefixes go back too:
    given:
      resource: {container.image.tags: [v1], k8s.pod.label.app: a}
      log: {eventName: paid, attributes: {rpc.response.status_code: NOT_FOUND, code.function.name: shop.Cart.add}}
    expect:
      resource: {container.image.tags: [v1], container.image.tag: v1, k8s.pod.label.app: a, k8s.pod.labels.app: a}
      log:
        eventName: paid
        attributes:
          {event.name: paid, rpc.response.status_code: NOT_FOUND, rpc.grpc.status_code: 5,
           code.function.name: shop.Cart.add, code.namespace: shop.Cart, code.function: add}
  one old name is enough:
    given: {span: {attributes: {db.mongodb.collection: carts}}}
    expect: {span: {attributes: {db.mongodb.collection: carts, db.collection.name: carts}}}
  a key has room for one value:
    given: {span: {attributes: {rpc.service: Cart, rpc.method: Add}}}
  an old metric gets a new one:
    given: {metric: &old {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, sum: 500, explicitBounds: [250], bucketCounts: [0, 1]}]}}}
    expect: {metrics: [*old, &new {name: http.server.request.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 0.5, explicitBounds: [0.25], bucketCounts: [0, 1]}]}}]}
  a new metric gets an old one:
    given: {metric: *new}
    expect: {metrics: [*new, *old]}
  each copy of a metric has its own value:
    given: {metric: &short {name: rpc.server.duration, unit: ms, histogram: {dataPoints: [{attributes: {rpc.service: A, rpc.method: Get}}]}}}
    expect: {metrics: [*short, &full {name: rpc.server.call.duration, unit: s, histogram: {dataPoints: [{attributes: {rpc.service: A, rpc.method: A/Get}}]}}]}
  and so on the way back:
    given: {metric: {name: rpc.server.call.duration, unit: s, histogram: {dataPoints: [{attributes: {rpc.method: A/Get}}]}}}
    expect: {metrics: [*full, *short]}
  a bare key is an old name too:
    given: {metric: {name: db.client.connections.usage, unit: "{connection}", sum: {dataPoints: [{attributes: {state: idle}}]}}}
    expect:
      metrics:
        - {name: db.client.connections.usage, unit: "{connection}", sum: &idle {dataPoints: [{attributes: {state: idle, db.client.connection.state: idle}}]}}
        - {name: db.client.connection.count, unit: "{connection}", sum: *idle}
  the old method is the original one:
    given: {span: {attributes: {http.request.method: _OTHER, http.request.method_original: FOO}}}
    expect: {span: {attributes: {http.request.method: _OTHER, http.request.method_original: FOO, http.method: FOO}}}
  only SQL Server has instances:
    given:
      spans:
        - attributes: {db.system.name: mongodb, db.namespace: "a|b"}
        - attributes: {db.system.name: microsoft.sql_server, db.namespace: "a|b"}
    expect:
      spans:
        - attributes: {db.system.name: mongodb, db.namespace: "a|b", db.system: mongodb, db.name: "a|b"}
        - attributes: {db.system.name: microsoft.sql_server, db.namespace: "a|b", db.system: mssql, db.name: b, db.mssql.instance_name: a}
  a name that was given back gets no twin:
    given: {metric: {name: system.cpu.time, unit: s, sum: {dataPoints: [{asInt: 1}]}}}
  a server's URL does not stand for its name:
    given: {span: {kind: 2, attributes: {http.url: "http://h/", server.address: h}}}
    expect: {span: {kind: 2, attributes: {http.url: "http://h/", url.full: "http://h/", server.address: h, net.host.name: h}}}
