settings: {}
cases:
  plain renames:
    given: {span: {attributes: {http.method: GET, http.status_code: 200, http.scheme: https, http.user_agent: curl, http.client_ip: 192.0.2.1}}}
    expect: {span: {attributes: {http.request.method: GET, http.response.status_code: 200, url.scheme: https, user_agent.original: curl, client.address: 192.0.2.1}}}
  the new name wins:
    given: {span: {attributes: {http.method: PURGE, http.request.method: GET, url.path: /new, http.target: "/old?a=1"}}}
    expect: {span: {attributes: {http.request.method: GET, url.path: /new}}}
  a target splits at the first question mark:
    given: {span: {attributes: {http.target: "/a?b=1?c"}}}
    expect: {span: {attributes: {url.path: /a, url.query: "b=1?c"}}}
  a target without a query:
    given: {spans: [{attributes: {http.target: /a}}, {attributes: {http.target: "/a?"}}]}
    expect: {spans: [{attributes: {url.path: /a}}, {attributes: {url.path: /a}}]}
  a span keeps an unknown method as the original:
    given: {spans: [{attributes: {http.method: PURGE}}, {attributes: {http.method: get}}, {attributes: {http.method: _OTHER}}]}
    expect:
      spans:
        - attributes: {http.request.method: _OTHER, http.request.method_original: PURGE}
        - attributes: {http.request.method: _OTHER, http.request.method_original: get}
        - attributes: {http.request.method: _OTHER}
  a point does not:
    given: {metric: {name: hits, sum: {dataPoints: [{asInt: 1, attributes: {http.method: PURGE}}]}}}
    expect: {metric: {name: hits, sum: {dataPoints: [{asInt: 1, attributes: {http.request.method: _OTHER}}]}}}
  credentials are redacted, and nothing else is:
    given: {spans: [{attributes: {http.url: "https://ann:p@ss@example.com/a?to=b@c"}}, {attributes: {http.url: "https://example.com/@ann"}}]}
    expect: {spans: [{attributes: {url.full: "https://REDACTED:REDACTED@example.com/a?to=b@c"}}, {attributes: {url.full: "https://example.com/@ann"}}]}
  a host gives address and port:
    given: {spans: [{attributes: {http.host: "example.com:8080"}}, {attributes: {http.host: "[::1]:80"}}, {attributes: {http.host: "::1"}}]}
    expect:
      spans:
        - attributes: {server.address: example.com, server.port: 8080}
        - attributes: {server.address: "::1", server.port: 80}
        - attributes: {server.address: "::1"}
  a host gives only what is absent:
    given: {span: {kind: 2, attributes: {http.host: "10.0.0.1:8080", http.server_name: example.com}}}
    expect: {span: {kind: 2, attributes: {server.address: example.com, server.port: 8080}}}
  a flavor is a version or a protocol:
    given: {spans: [{attributes: {http.flavor: "1.1"}}, {attributes: {http.flavor: "2.0"}}, {attributes: {http.flavor: "3"}}, {attributes: {http.flavor: SPDY}}]}
    expect:
      spans:
        - attributes: {network.protocol.version: "1.1"}
        - attributes: {network.protocol.version: "2"}
        - attributes: {network.protocol.version: "3"}
        - attributes: {network.protocol.name: spdy}
  header keys cannot be restored, and sizes are not stable:
    given: {span: {attributes: {http.request.header.x_foo: [a], http.request_content_length: 3}}}
  span events and links:
    given: {span: {events: [{attributes: {http.target: "/a?b"}}], attributes: {http.target: "/c?d"}, links: [{attributes: {http.method: GET}}]}}
    expect: {span: {events: [{attributes: {url.path: /a, url.query: b}}], attributes: {url.path: /c, url.query: d}, links: [{attributes: {http.request.method: GET}}]}}
  a target that is a whole URL loses its authority:
    given: {spans: [{attributes: {http.target: "http://u:p@h/a?b"}}, {attributes: {http.target: "/to/http://h"}}]}
    expect: {spans: [{attributes: {url.path: /a, url.query: b}}, {attributes: {url.path: "/to/http://h"}}]}
  a port stays with its own host:
    given:
      spans:
        - {kind: 3, attributes: {net.peer.name: proxy, http.host: "other:99"}}
        - {kind: 3, attributes: {net.peer.name: other, http.host: "other:99"}}
    expect: {spans: [{kind: 3, attributes: {server.address: proxy}}, {kind: 3, attributes: {server.address: other, server.port: 99}}]}
  an unknown method is kept beside its new name too:
    given: {span: {attributes: {http.method: FOO, http.request.method: _OTHER}}}
    expect: {span: {attributes: {http.request.method: _OTHER, http.request.method_original: FOO}}}
  a client's URL names the server:
    given:
      spans:
        - {kind: 3, attributes: {http.url: "https://h/a"}}
        - {kind: 3, attributes: {http.url: "http://u:p@[::1]:81?a"}}
        - {kind: 3, attributes: {http.url: "https://h/a", net.peer.name: proxy}}
        - {kind: 3, attributes: {http.url: /a}}
        - {kind: 2, attributes: {http.url: "https://h/a"}}
    expect:
      spans:
        - {kind: 3, attributes: {url.full: "https://h/a", server.address: h, server.port: 443}}
        - {kind: 3, attributes: {url.full: "http://REDACTED:REDACTED@[::1]:81?a", server.address: "::1", server.port: 81}}
        - {kind: 3, attributes: {url.full: "https://h/a", server.address: proxy}}
        - {kind: 3, attributes: {url.full: /a}}
        - {kind: 2, attributes: {url.full: "https://h/a"}}
