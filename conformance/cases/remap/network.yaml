settings: {}
cases:
  the peer of a client is the server:
    given: {span: {kind: 3, attributes: {net.peer.name: db, net.peer.port: 5432, net.host.name: me, net.host.port: 1}}}
    expect: {span: {kind: 3, attributes: {server.address: db, server.port: 5432, net.host.name: me, net.host.port: 1}}}
  the peer of a server is the client:
    given: {span: {kind: 2, attributes: {net.peer.name: caller, net.peer.port: 51000, net.host.name: me, net.host.port: 80}}}
    expect: {span: {kind: 2, attributes: {client.address: caller, client.port: 51000, server.address: me, server.port: 80}}}
  producers and consumers are clients of the broker:
    given: {spans: [{kind: 4, attributes: {net.peer.name: kafka}}, {kind: 5, attributes: {net.peer.name: kafka}}]}
    expect: {spans: [{kind: 4, attributes: {server.address: kafka}}, {kind: 5, attributes: {server.address: kafka}}]}
  the peer of an internal span could be either:
    given: {span: {kind: 1, attributes: {net.peer.name: someone}}}
  a metric's name tells its side:
    given: {metric: {name: rpc.client.calls, sum: {dataPoints: [{asInt: 1, attributes: {net.peer.name: api}}]}}}
    expect: {metric: {name: rpc.client.calls, sum: {dataPoints: [{asInt: 1, attributes: {server.address: api}}]}}}
  a server's socket peer is the client too, unless a proxy named another:
    given:
      spans:
        - {kind: 2, attributes: {net.sock.peer.addr: 10.0.0.1}}
        - {kind: 2, attributes: {net.peer.ip: 10.0.0.1}}
        - {kind: 2, attributes: {net.sock.peer.addr: 10.0.0.1, http.client_ip: 192.0.2.1}}
        - {kind: 3, attributes: {net.sock.peer.addr: 10.0.0.1}}
    expect:
      spans:
        - {kind: 2, attributes: {network.peer.address: 10.0.0.1, client.address: 10.0.0.1}}
        - {kind: 2, attributes: {network.peer.address: 10.0.0.1, client.address: 10.0.0.1}}
        - {kind: 2, attributes: {network.peer.address: 10.0.0.1, client.address: 192.0.2.1}}
        - {kind: 3, attributes: {network.peer.address: 10.0.0.1}}
  sockets:
    given: {span: {attributes: {net.sock.peer.port: 1, net.sock.host.addr: 10.0.0.2, net.sock.host.port: 2, tls.client.server_name: a}}}
    expect: {span: {attributes: {network.peer.port: 1, network.local.address: 10.0.0.2, network.local.port: 2, server.address: a}}}
  transports and families:
    given:
      spans:
        - attributes: {net.transport: ip_tcp, net.sock.family: inet6}
        - attributes: {net.transport: udp}
        - attributes: {net.sock.family: unix}
        - attributes: {net.transport: inproc}
    expect:
      spans:
        - attributes: {network.transport: tcp, network.type: ipv6}
        - attributes: {network.transport: udp}
        - attributes: {network.transport: unix}
        - attributes: {net.transport: inproc}
  a chain of renames is one step, with the values of the last:
    given: {spans: [{attributes: {messaging.protocol: amqp, messaging.protocol_version: "2.0"}}, {attributes: {net.protocol.version: "3.0"}}]}
    expect: {spans: [{attributes: {network.protocol.name: amqp, network.protocol.version: "2"}}, {attributes: {network.protocol.version: "3"}}]}
