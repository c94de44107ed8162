settings:
  disable: [http.target, http.server.duration, code.*]
  rename: {team: owner.team, url.full: link, k8s.pod.labels.app: k8s.pod.labels.app}
cases:
  rules that are switched off:
    given: {span: {attributes: {http.target: "/a?b", code.function: f, code.lineno: 1, k8s.pod.labels.app: a, http.method: GET}}}
    expect: {span: {attributes: {http.target: "/a?b", code.function: f, code.lineno: 1, k8s.pod.labels.app: a, http.request.method: GET}}}
  a metric's rule too:
    given: {metric: {name: http.server.duration, unit: ms, histogram: {dataPoints: [{count: 1}]}}}
  a rename redirects the rules that lead to its old name:
    given: {span: {attributes: {team: shop, http.url: "http://a:b@c/"}}}
    expect: {span: {attributes: {owner.team: shop, link: "http://REDACTED:REDACTED@c/"}}}
