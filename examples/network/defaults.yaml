username: netops
connection_options:
  scrapli:
    extras:
      auth_private_key: id_ed25519
