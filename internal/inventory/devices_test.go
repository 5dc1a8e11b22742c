package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolfab/toolfab/internal/base/hosts"
)

const sampleHosts = `---
R2:
  hostname: 192.0.2.2
  groups: [east, junos]
  password: 0123
  data: {site: "${NOT_USED}", ports: [1, 2]}
R1:
  pasword: typo
  groups:
    - junos
  connection_options:
    napalm: {port: 443}
    netmiko: {port: 2022, extras: {key_file: keys/id, allow_agent: True}}
sw3.example:
`

const sampleGroups = `east: {groups: [global], username: east}
global:
  platform: eos
  connection_options: {scrapli: {extras: {auth_secondary: "${DEVICES_TEST_ENABLE}"}}}
junos: {platform: junos, username: junos, port: "830"}
west: {password: "${NOT_USED}"}
`

func readDevices(t testing.TB, hostsText, groups string) (dir string, devices []Device, warnings []string, err error) {
	dir = t.TempDir()
	for name, text := range map[string]string{
		"hosts.yaml": hostsText, "groups.yaml": groups, "defaults.yaml": "username: all\npassword: $${x}\nplatform: ios", ".env": "DEVICES_TEST_ENABLE=up",
		"inventory.yaml": "services: {net: {devices: {hosts: hosts.yaml, groups: groups.yaml, defaults: defaults.yaml}}}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inv, err := Load(filepath.Join(dir, "inventory.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	devices, warnings, err = inv.Services["net"].Devices.Read()
	return dir, devices, warnings, err
}

func TestDevicesInherit(t *testing.T) {
	for _, text := range []string{sampleHosts, "\uFEFF" + strings.ReplaceAll(sampleHosts, "\n", "\r\n")} {
		dir, got, warnings, err := readDevices(t, text, sampleGroups)
		if err != nil {
			t.Fatal(err)
		}
		at := func(line int) Position { return Position{filepath.Join(dir, "hosts.yaml"), line} }
		if diff := cmp.Diff([]Device{
			{
				hosts.Host{Name: "R1", Hostname: "R1", Platform: "junos", Groups: []string{"junos"}, Address: "R1:2022"}, at(7),
				SSH{Hostname: "R1", Platform: "junos", Username: "junos", Port: 2022, Password: "${x}", KeyFile: filepath.Join(dir, "keys", "id"), Agent: true},
			},
			{
				hosts.Host{Name: "R2", Hostname: "192.0.2.2", Platform: "eos", Groups: []string{"east", "global", "junos"}, Address: "192.0.2.2:830"}, at(2),
				SSH{Hostname: "192.0.2.2", Platform: "eos", Username: "east", Port: 830, Password: "0123", EnableSecret: "up"},
			},
			{
				hosts.Host{Name: "sw3.example", Hostname: "sw3.example", Platform: "ios", Address: "sw3.example:22"}, at(14),
				SSH{Hostname: "sw3.example", Platform: "ios", Username: "all", Port: 22, Password: "${x}"},
			},
		}, got); diff != "" {
			t.Error(diff)
		}
		if len(warnings) != 1 || !strings.Contains(warnings[0], `hosts.yaml:8: R1: the key "pasword" is ignored`) {
			t.Errorf("got the warnings %q", warnings)
		}
	}
}

func TestWrongHostFiles(t *testing.T) {
	for _, test := range []struct{ hosts, groups, want string }{
		{"", "", "hosts.yaml:1: it has no host"},
		{"- R1", "", "hosts.yaml:1: the file: expected keys and values"},
		{"R1:\nR2: s3cret", "", "hosts.yaml:2: R2: expected keys and values"},
		{"R1:\nR2:\nR1:", "", "hosts.yaml:3:"},
		{"R1:\n  password: \"s3cret\n", "", "hosts.yaml:"},
		{"R1:\n  password: *s3cret\n", "", "hosts.yaml:2:"},
		{"R1:\n  password: !s3cret\n", "", "hosts.yaml:2: R1.password: YAML drops"},
		{"R1:\n  password: {s3cret}", "", "hosts.yaml:2: R1.password: expected a single value"},
		{"R1:\n  port: 70000", "", "hosts.yaml:2: R1: the port must be"},
		{"R1:\n  connection_options: [netmiko]", "", "hosts.yaml:2: R1.connection_options: expected keys"},
		{"R1:\n  groups:\n  - eest", sampleGroups, `hosts.yaml:3: R1: the group "eest" is not in the groups file`},
		{"R1: {groups: [west]}", sampleGroups, "groups.yaml:6: west.password: the variable NOT_USED has no value"},
		{"R1: {groups: [a]}", "a: {groups: [b]}\nb: {groups: [a]}", `groups.yaml:2: b: the group "a" is a member of itself`},
	} {
		if _, _, _, err := readDevices(t, test.hosts, test.groups); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v, want %s", test.hosts, err, test.want)
		}
	}
}

func FuzzHostFiles(f *testing.F) {
	f.Add(sampleHosts, sampleGroups)
	f.Add("a: &a {groups: g, port: 1}\nb: {<<: *a}", "g: {groups: [g]}")
	f.Add("? [a]\n: {groups: [[]], connection_options: {scrapli: 1}}", "\xff\xfe")
	f.Fuzz(func(t *testing.T, hostsText, groups string) {
		dir, devices, _, err := readDevices(t, hostsText, groups)
		if (err == nil) == (len(devices) == 0) || err != nil && !strings.Contains(err.Error(), dir) {
			t.Fatalf("got %d hosts and the error %v", len(devices), err)
		}
		for i, d := range devices {
			if d.Name == "" || d.SSH.Port == 0 || i > 0 && devices[i-1].Name >= d.Name {
				t.Fatalf("got %+v", devices)
			}
		}
	})
}
