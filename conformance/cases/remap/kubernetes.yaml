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
  a prefix ends at a dot, and the new name wins:
    given: {resource: {k8s.pod.labels_hash: a, k8s.pod.labels.app: old, k8s.pod.label.app: new}, span: {}}
    expect: {resource: {k8s.pod.labels_hash: a, k8s.pod.label.app: new}, span: {}}
  a tag becomes a list:
    given: {resource: {container.image.tag: v1, deployment.environment: prod}, span: {}}
    expect: {resource: {container.image.tags: [v1], deployment.environment.name: prod}, span: {}}
