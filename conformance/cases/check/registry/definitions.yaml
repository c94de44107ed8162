file_format: definition/2
attributes:
  - {key: acme.till.id, type: string, stability: stable}
  - {key: acme.till.model, type: string}
  - {key: acme.till.drawer, type: string}
  - {key: acme.till.colour, type: string}
attribute_groups:
  - id: attributes.acme.remote
    attributes:
      - {ref: server.address, requirement_level: required}
entities:
  - type: acme.till
    identity:
      - {ref: acme.till.id, requirement_level: required}
    description:
      - {ref: acme.till.model}
      - {ref: acme.till.drawer, requirement_level: {conditionally_required: If it has one.}}
      - {ref: acme.till.colour, requirement_level: opt_in}
metrics:
  - name: acme.queue.length
    instrument: gauge
    unit: "{customer}"
    attributes:
      - ref_group: attributes.acme.lane
    entity_associations:
      - one_of: [acme.till, all_of: [service, faas]]
