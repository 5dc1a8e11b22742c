r3:
  hostname: 198.51.100.1
  groups: [frr]
