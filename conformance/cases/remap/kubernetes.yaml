settings: {}
cases:
  prefixes keep the key that follows:
    given:
      resource:
        k8s.pod.labels.app.kubernetes.io/Name: a
        k8s.pod.annotations.x: b
        k8s.node.labels.x: c
        k8s.node.annotations.x: d
        k8s.namespace.labels.x: e
        k8s.namespace.annotations.x: f
      span: {}
    expect:
      resource:
        k8s.pod.label.app.kubernetes.io/Name: a
        k8s.pod.annotation.x: b
        k8s.node.label.x: c
        k8s.node.annotation.x: d
        k8s.namespace.label.x: e
        k8s.namespace.annotation.x: f
      span: {}
  a prefix ends at a dot, and a resource keeps an old key only if it disagrees:
    given: {resource: {k8s.pod.labels_hash: a, k8s.pod.labels.app: old, k8s.pod.label.app: new, k8s.pod.labels.b: c, k8s.pod.label.b: c}, span: {}}
    expect: {resource: {k8s.pod.labels_hash: a, k8s.pod.labels.app: old, k8s.pod.label.app: new, k8s.pod.label.b: c}, span: {}}
  a tag becomes a list:
    given: {resource: {container.image.tag: v1, deployment.environment: prod}, span: {}}
    expect: {resource: {container.image.tags: [v1], deployment.environment.name: prod}, span: {}}
  old keys that disagree may be all that tells two resources apart:
    given: {resource: {deployment.environment: a, deployment.environment.name: b, container.image.tag: v1, container.image.tags: [v2]}, span: {}}
  those that agree go:
    given: {resource: {deployment.environment: b, deployment.environment.name: b, container.image.tag: v1, container.image.tags: [v1]}, span: {}}
    expect: {resource: {deployment.environment.name: b, container.image.tags: [v1]}, span: {}}
