broker:
  url: [nats://nats-0.nats:4222, nats://nats-1.nats:4222, nats://nats-2.nats:4222]
  token: ${BROKER_TOKEN}
worker: {drain: 30s}
services: {}
gateway:
  # Set public_url too if clients come through an ingress.
  hosts: [toolfab, toolfab.tools, toolfab.tools.svc, toolfab.tools.svc.cluster.local]
  auth: {tokens: true}
  audit: {output: stdout}
