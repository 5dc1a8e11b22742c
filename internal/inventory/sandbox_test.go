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
