package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestValuesFromFiles(t *testing.T) {
	dir := t.TempDir()
	put := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_ = os.Chtimes(path, time.Time{}, time.Unix(1e9, 0))
		return path
	}
	load := func(arg string) (*Inventory, error) {
		return Load(put("inventory.yaml", `services: {s: {command: x, args: ["`+arg+`"]}}`))
	}
	put("key", "\uFEFFs3cret-${A}\r\n")
	put("lines", "a\nb\n\n")
	put("empty", "\n")
	for arg, want := range map[string]string{
		"<${file:key}>": "<s3cret-${A}>", "${file:lines}": "a\nb\n", "${file:${NO_SUCH_NAME:-key}}": "s3cret-${A}", "${file:none:-d}": "d",
		"${file:none}": "correct ${file:none}", "${file:empty}": "it is empty", "${file:.}": "it is not a file", "${file:}": "names no file",
	} {
		switch inv, err := load(arg); {
		case err != nil && !strings.Contains(err.Error(), want):
			t.Errorf("%s: %v, want %q", arg, err, want)
		case err == nil && (inv.Services["s"].Args[0] != want || strings.Contains(string(inv.Masked()), "s3cret")):
			t.Errorf("%s gave %q and shows as %s", arg, inv.Services["s"].Args[0], inv.Masked())
		}
	}
	editors, err := Load(put("mcp.json", `{"mcpServers": {"s": {"command": "x", "env": {"K": "${file:key}"}}}}`))
	if err != nil || editors.Services["s"].Env["K"] != "s3cret-${A}" {
		t.Errorf("an editor's file gave %v, %v", editors, err)
	}

	put("-odd{name", "odd")
	editors, err = Load(put("mcp.json", `{"mcpServers": {"s": {"command": "x", "env": {"K": "${file:-odd{name} ${file:none:-d}"}}}}`))
	if err != nil || editors.Services["s"].Env["K"] != "odd d" {
		t.Errorf("an editor's file with an odd name and a default gave %v, %v", editors, err)
	}

	link := filepath.Join(dir, "link")
	if err := os.Symlink(put("one", "1111"), link); err != nil {
		t.Skip(err)
	}
	inv, err := load("${file:link}")
	if err != nil || inv.StampNow() != inv.Stamp {
		t.Fatalf("it seems changed at once, or: %v", err)
	}
	if os.Remove(link) != nil || os.Symlink(put("two", "2222"), link) != nil || inv.StampNow() == inv.Stamp {
		t.Error("a link to a file of the same size and time is not seen")
	}
}
