frr:
  platform: frr

ios:
  platform: cisco_ios
  password: ${IOS_PASSWORD}   # needed only where a host is in this group
  connection_options:
    netmiko:
      extras:
        secret: ${IOS_ENABLE}
