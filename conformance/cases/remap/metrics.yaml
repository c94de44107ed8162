settings: {}
cases:
  milliseconds become seconds, and counts stay:
    given:
      metric:
        name: http.server.duration
        unit: ms
        histogram:
          dataPoints:
            - {count: 2, sum: 500, min: 9, max: 491, explicitBounds: [250], bucketCounts: [1, 1], exemplars: [{asInt: 491}], attributes: {http.method: GET}}
    expect:
      metric:
        name: http.server.request.duration
        unit: s
        histogram:
          dataPoints:
            - {count: 2, sum: 0.5, min: 0.009, max: 0.491, explicitBounds: [0.25], bucketCounts: [1, 1], exemplars: [{asDouble: 0.491}], attributes: {http.request.method: GET}}
  the unit decides, not the name:
    given: {metric: {name: http.client.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 2}]}}}
    expect: {metric: {name: http.client.request.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 2}]}}}
  without a unit there is no telling:
    given: {metric: {name: http.server.duration, histogram: {dataPoints: [{count: 1, sum: 2}]}}}
  exponential buckets cannot be divided by 1000:
    given: {metric: {name: http.server.duration, unit: ms, exponentialHistogram: {dataPoints: [{count: 1, sum: 2}]}}}
  an SDK that sends both is not counted twice:
    given:
      metrics:
        - {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, sum: 2000}]}}
        - {name: http.server.request.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 2}]}}
    expect: {metric: {name: http.server.request.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 2}]}}}
  series that would become one keep their old keys:
    given:
      metric:
        name: hits
        sum:
          dataPoints:
            - {asInt: 1, attributes: {http.method: PURGE}}
            - {asInt: 2, attributes: {http.method: LOCK}}
            - {asInt: 3, attributes: {http.method: PUT}}
            - {asInt: 4, attributes: {http.request.method: PUT}}
            - {asInt: 5, attributes: {http.method: GET}, timeUnixNano: 1}
            - {asInt: 6, attributes: {http.method: GET}, timeUnixNano: 2}
    expect:
      metric:
        name: hits
        sum:
          dataPoints:
            - {asInt: 1, attributes: {http.method: PURGE, http.request.method: _OTHER}}
            - {asInt: 2, attributes: {http.method: LOCK, http.request.method: _OTHER}}
            - {asInt: 3, attributes: {http.method: PUT, http.request.method: PUT}}
            - {asInt: 4, attributes: {http.request.method: PUT}}
            - {asInt: 5, attributes: {http.request.method: GET}, timeUnixNano: 1}
            - {asInt: 6, attributes: {http.request.method: GET}, timeUnixNano: 2}
  bare keys move on the metrics that they belong to:
    given:
      metrics:
        - {name: process.runtime.jvm.memory.usage, unit: By, sum: {dataPoints: [{asInt: 1, attributes: {type: heap, pool: eden}}]}}
        - {name: process.runtime.jvm.memory.usage_after_last_gc, unit: By, sum: {dataPoints: [{asInt: 1}]}}
        - {name: process.runtime.jvm.threads.count, unit: "{threads}", sum: {dataPoints: [{asInt: 1, attributes: {daemon: true}}]}}
    expect:
      metrics:
        - {name: jvm.memory.used, unit: By, sum: {dataPoints: [{asInt: 1, attributes: {jvm.memory.type: heap, jvm.memory.pool.name: eden}}]}}
        - {name: jvm.memory.used_after_last_gc, unit: By, sum: {dataPoints: [{asInt: 1}]}}
        - {name: jvm.thread.count, unit: "{thread}", sum: {dataPoints: [{asInt: 1, attributes: {jvm.thread.daemon: true}}]}}
  names that are not stable stay:
    given: {metric: {name: rpc.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, attributes: {rpc.system: grpc}}]}}}
  a renamed metric's points get the new keys even so:
    given:
      metric:
        name: http.server.duration
        unit: s
        histogram: {dataPoints: [{attributes: {http.server_name: s, http.host: a}}, {attributes: {http.server_name: s, http.host: b}}]}
    expect:
      metric:
        name: http.server.request.duration
        unit: s
        histogram:
          dataPoints:
            - attributes: {http.server_name: s, http.host: a, server.address: s}
            - attributes: {http.server_name: s, http.host: b, server.address: s}
  series that both keys would not keep apart stay as they came:
    given: {metric: {name: hits, sum: {dataPoints: [{attributes: {http.method: PUT}}, {attributes: {http.method: PUT, http.request.method: PUT}}]}}}
  two entries of one name are one metric:
    given:
      metrics:
        - {name: hits, sum: {dataPoints: [{attributes: {http.method: PUT}}]}}
        - {name: misses, sum: {dataPoints: [{attributes: {http.method: PUT}}]}}
        - {name: hits, sum: {dataPoints: [{attributes: {http.request.method: PUT}}]}}
    expect:
      metrics:
        - {name: hits, sum: {dataPoints: [{attributes: {http.method: PUT, http.request.method: PUT}}]}}
        - {name: misses, sum: {dataPoints: [{attributes: {http.request.method: PUT}}]}}
        - {name: hits, sum: {dataPoints: [{attributes: {http.request.method: PUT}}]}}
  one name in two units stays:
    given:
      metrics:
        - {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, sum: 2}]}}
        - {name: http.server.duration, unit: s, histogram: {dataPoints: [{count: 1, sum: 2}]}}
  an old metric with other series is no twin:
    given:
      metrics:
        - {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, attributes: {http.method: PUT}}]}}
        - &get {name: http.server.request.duration, unit: s, histogram: {dataPoints: [{count: 1, attributes: {http.request.method: GET}}]}}
    expect:
      metrics:
        - {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, attributes: {http.request.method: PUT}}]}}
        - *get
  a twin may have keys of its own:
    given: {metrics: [{name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1, attributes: {http.method: GET, a: b}}]}}, *get]}
    expect: {metric: *get}
  but then its total must agree:
    given: {metrics: [{name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 2, attributes: {a: b}}]}}, *get]}
