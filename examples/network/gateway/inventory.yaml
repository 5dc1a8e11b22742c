# What agents connect to. It holds the rules, and no credential of any device.
name: hub
broker:
  listen: ${BROKER_ADDRESS:-127.0.0.1:4222}
  token: ${BROKER_TOKEN}
  workers:
    - {name: east, token: "${EAST_TOKEN}", services: [nornir]}
    - {name: west, token: "${WEST_TOKEN}", services: [nornir]}

gateway:
  naming: short
  max_name: 46
  auth: {tokens: true}
  tools:
    policy:
      - {service: nornir, tasks: [cfg], groups: [netops], action: approve, approvers: [leads], preview: {dry_run: true}}
      - {service: nornir, tasks: [cfg], action: reject}
    guardrails:
      - {service: nornir, field: commands, type: regex, match: '(?i)^sh\w*\s+tec', message: Too heavy for a router.}
  approval: {wait: 50s}
