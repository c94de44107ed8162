settings: {}
cases:
  systems:
    given: {spans: [{attributes: {db.system: mssql}}, {attributes: {db.system: cache}}, {attributes: {db.system: postgresql}}]}
    expect: {spans: [{attributes: {db.system.name: microsoft.sql_server}}, {attributes: {db.system.name: intersystems.cache}}, {attributes: {db.system.name: postgresql}}]}
  namespaces:
    given:
      spans:
        - attributes: {db.name: shop}
        - attributes: {db.name: shop, db.mssql.instance_name: main}
        - attributes: {db.redis.database_index: 3}
    expect: {spans: [{attributes: {db.namespace: shop}}, {attributes: {db.namespace: "main|shop"}}, {attributes: {db.namespace: "3"}}]}
  statements, and names without a successor:
    given: {span: {attributes: {db.statement: SELECT 1, db.sql.table: t, db.operation: SELECT, db.cosmosdb.status_code: 429, db.user: ann}}}
    expect: {span: {attributes: {db.query.text: SELECT 1, db.collection.name: t, db.operation.name: SELECT, db.response.status_code: "429", db.user: ann}}}
  a function is qualified:
    given: {log: {attributes: {code.namespace: shop.Cart, code.function: add, code.filepath: Cart.java, code.lineno: 7, code.column: 1}}}
    expect: {log: {attributes: {code.function.name: shop.Cart.add, code.file.path: Cart.java, code.line.number: 7, code.column.number: 1}}}
  in the way of its language, and only once:
    given:
      resource: {telemetry.sdk.language: rust}
      spans: [{attributes: {code.function: add, code.namespace: "shop::cart"}}, {attributes: {code.function: "shop::add", code.namespace: shop}}]
    expect:
      resource: {telemetry.sdk.language: rust}
      spans: [{attributes: {code.function.name: "shop::cart::add"}}, {attributes: {code.function.name: "shop::add"}}]
  a namespace alone is no function:
    given: {spans: [{attributes: {code.namespace: shop}}, {attributes: {code.function: add}}]}
    expect: {spans: [{attributes: {code.namespace: shop}}, {attributes: {code.function.name: add}}]}
  an event's name moves to its field:
    given: {logs: [{attributes: {event.name: paid}}, {eventName: paid, attributes: {event.name: paid}}, &two {eventName: kept, attributes: {event.name: paid}}]}
    expect: {logs: [{eventName: paid}, {eventName: paid}, *two]}
