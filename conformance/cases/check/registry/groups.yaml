groups:
  - id: registry.acme
    type: attribute_group
    prefix: acme
    attributes:
      - {id: lane, type: int, stability: stable}
      - {id: tag, type: "template[string[]]", stability: stable}
      - {id: register, type: string, deprecated: {reason: renamed, renamed_to: acme.till.id}}
  - id: attributes.acme.lane
    type: attribute_group
    extends: attributes.acme.remote
    attributes:
      - {ref: acme.lane, requirement_level: required}
  - id: metric.acme.till.sales
    type: metric
    metric_name: acme.till.sales
    instrument: gauge
    unit: "{sale}"
    extends: attributes.acme.lane
    attributes:
      - {ref: server.address, requirement_level: opt_in}
    entity_associations: [acme.till]
