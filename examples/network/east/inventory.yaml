# Runs where this site's devices can be reached. It only dials out, and the SSH key stays here.
name: east
broker:
  url: nats://${BROKER_ADDRESS:-127.0.0.1:4222}
  token: ${EAST_TOKEN}

services:
  nornir:
    devices:
      hosts: hosts.yaml
      groups: ../groups.yaml
      defaults: ../defaults.yaml
      known_hosts: ../known_hosts
      templates: ../textfsm
    timeout: 2m
