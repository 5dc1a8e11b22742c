package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSandboxKeys(t *testing.T) {
	dir := t.TempDir()
	read := func(services string) (*Inventory, error) {
		path := filepath.Join(dir, "inventory.yaml")
		if err := os.WriteFile(path, []byte("services: {"+services+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(path)
	}
	inv, err := read(`a: {command: x, sandbox: true}, b: {command: x, sandbox: false}, c: {command: x, sandbox: {write: out}},
  d: {url: "https://d.example", headers: {K: "${file:mounted:-x}"}, tls: {cert: me.pem, key: me.key}}`)
	if err != nil {
		t.Fatal(err)
	}
	box := inv.Services["a"].Sandbox
	if inv.Services["b"].Sandbox != nil || !slices.Equal(box.Untrusted, []string{filepath.Join(dir, "out")}) {
		t.Errorf("got %+v", inv.Services)
	}
	for _, name := range []string{"inventory.yaml", ".env", "toolfab.lock", ".toolfab", "me.key", "mounted"} {
		if !slices.Contains(box.Private, filepath.Join(dir, name)) {
			t.Errorf("%s is not among %q", name, box.Private)
		}
	}
	for entry, want := range map[string]string{
		"command: x, sandbox: ": "is empty", "command: x, sandbox: maybe": "neither true nor false",
		"command: x, sandbox: {network: 'a/b'}": "is not a host", "url: 'https://a.example', sandbox: true": "no meaning beside url",
	} {
		if _, err := read("a: {" + entry + "}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestSandboxHidesWhatHostFilesName(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	load := func() (*Inventory, *Sandbox) {
		inv, err := Load(filepath.Join(dir, "inventory.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		return inv, inv.Services["a"].Sandbox
	}
	write("inventory.yaml", "services: {a: {command: x, sandbox: {read: .}}, net: {devices: {hosts: hosts.yaml}}}")
	write("hosts.yaml", "r1: {hostname: 192.0.2.1, platform: cisco_ios, username: u}")
	write("password", "a-secret")
	first, _ := load()
	if first.StampNow() != first.Stamp {
		t.Error("the inventory counts as changed at once")
	}

	write("hosts.yaml", `r1: {hostname: 192.0.2.1, platform: cisco_ios, username: u, password: "${file:password}"}`)
	if first.StampNow() == first.Stamp {
		t.Error("a host file's new secret causes no reload")
	}
	good, hiding := load()
	if hiding.HostsFault != "" || !slices.Contains(hiding.Private, filepath.Join(dir, "password")) {
		t.Errorf("got %+v", hiding)
	}

	write("hosts.yaml", "r1: {")
	faulty, box := load()
	faulty.KeepPrivate(faulty)
	if !strings.Contains(box.HostsFault, "hosts.yaml") {
		t.Errorf("with no good reading to go by, got %+v", box)
	}
	faulty.KeepPrivate(good)
	if box.HostsFault != "" || !slices.Equal(box.Private, hiding.Private) {
		t.Errorf("got %+v, want %+v", box, hiding)
	}
}
