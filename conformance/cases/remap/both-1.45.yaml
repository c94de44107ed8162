settings: {emit: both, target: 1.45.0}
cases:
  no old name is given where it meant something else:
    given: {metric: {name: system.network.io, unit: By, sum: {dataPoints: [{attributes: {system.device.name: a}}]}}}
  elsewhere it is:
    given: {span: {attributes: {system.device.name: a}}}
    expect: {span: {attributes: {system.device.name: a, system.device: a}}}
  one old prefix is enough:
    given: {span: {attributes: {rpc.grpc.request.metadata.a: [x]}}}
    expect: {span: {attributes: {rpc.grpc.request.metadata.a: [x], rpc.request.header.a: [x]}}}
