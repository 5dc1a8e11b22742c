r1:
  hostname: 192.0.2.1
  groups: [frr]
r2:
  hostname: 192.0.2.2
  groups: [frr]
