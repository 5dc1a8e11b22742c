# What agents connect to. It holds the rules, and no credential of any device.
name: hub
broker:
  listen: ${BROKER_ADDRESS:-127.0.0.1:4222}
  token: ${BROKER_TOKEN}
  workers:
    - {name: edge-1, token: "${EDGE_TOKEN}", services: [net]}

gateway:
  naming: short
  max_name: 46
  auth: {tokens: true}
  tools:
    policy:
      - {service: net, tasks: [cfg], groups: [netops], action: approve, approvers: [leads]}
      - {service: net, tasks: [cfg], action: reject}
    guardrails:
      - {service: net, task: cli, field: command, type: regex, match: '(?i)^show\s+tech', message: Too heavy for a router.}
    result_guardrails:
      # A digit after the keyword names the kind of hash, and is kept.
      - {service: net, type: replace, match: '(?i)\b((?:password|secret|community|key-string)[ \t]+(?:\d[ \t]+)?)\S+', replace: '\1[REDACTED]'}
  approval: {wait: 50s}
