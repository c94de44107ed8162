settings: {target: 1.20.0}
cases:
  names stop at the target:
    given: {span: {attributes: {messaging.protocol: amqp, http.user_agent: curl, http.method: GET}}}
    expect: {span: {attributes: {net.protocol.name: amqp, user_agent.original: curl, http.method: GET}}}
