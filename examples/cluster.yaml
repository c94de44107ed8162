# A small cluster, in the form that `kubectl get pods --all-namespaces -o yaml` prints.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata:
      name: checkout-7d9c6b5f48-x2k4p
      namespace: shop
      uid: 5b1f6c1e-8a34-4c0b-9d57-2f6e0a9c7d11
      creationTimestamp: "2026-03-02T09:14:05Z"
      labels:
        app.kubernetes.io/name: checkout
        pod-template-hash: 7d9c6b5f48
      ownerReferences:
        - apiVersion: apps/v1
          kind: ReplicaSet
          name: checkout-7d9c6b5f48
          uid: 0c2d7e55-61b9-4f0e-8f3a-7b4d1a6e9c22
          controller: true
    spec:
      nodeName: general-1
      containers:
        - name: checkout
          image: registry.example.com/shop/checkout:2.4.1
    status:
      phase: Running
      podIP: 10.244.1.17
      startTime: "2026-03-02T09:14:07Z"
  - apiVersion: v1
    kind: Pod
    metadata:
      name: inference-0
      namespace: ml
      uid: 9e47a3d0-3c1b-4b8e-a6f2-5d8c0b7e1f33
      creationTimestamp: "2026-03-01T18:40:12Z"
      ownerReferences:
        - apiVersion: apps/v1
          kind: StatefulSet
          name: inference
          uid: 6a8b2f19-d4e7-4a53-b0c9-3e1f7d5a2c44
          controller: true
    spec:
      nodeName: gpu-1
      containers:
        - name: server
          image: registry.example.com/ml/inference:0.9.0
    status:
      phase: Running
      # Loopback, so that the demo's exporter is found by the address that it answers from.
      podIP: 127.0.0.1
      startTime: "2026-03-01T18:40:31Z"
