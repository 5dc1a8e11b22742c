package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// FuzzDraft adds a server to inventories of several layouts. It must load as it
// was given, with its secret in .env, and removing it must give the same bytes.
func FuzzDraft(f *testing.F) {
	layouts := []string{
		"# top\nservices:\n  # above\n  old: {command: x} # beside\n\n# below\ngateway: {naming: short}\n",
		"services:\r\n    old:\r\n        command: x # beside\r\n        args:\r\n        - |\r\n          text\r\n\r\nname: hub # last",
		"\uFEFFservices: {old: {command: x}} # beside\n",
		"{\n\t\"services\": {\n\t\t\"old\": {\"command\": \"x\"}\n\t}\n}\n",
		"---\nservices:\n  old: &base\n    command: x\n  copy: {<<: *base}\n  # the end\n...\n",
	}
	for i, text := range []string{"plain", "a: b #c", "'\"\\", " 1e3\n", "--token=é\t*"} {
		f.Add(uint8(i), text, text)
	}
	f.Fuzz(func(t *testing.T, layout uint8, arg, value string) {
		// No process can be given a NUL, and ${ starts a variable here.
		if both := arg + " " + value; !utf8.ValidString(both) || strings.Contains(both, "\x00") || strings.Contains(both, "${") {
			return
		}
		const secret = "Zq7hunter2"
		path, before := filepath.Join(t.TempDir(), "inventory.yaml"), layouts[int(layout)%len(layouts)]
		check := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		change := func(edit func(*Draft) error) string {
			draft, err := OpenDraft(path)
			check(err)
			check(edit(draft))
			check(draft.Save())
			text, err := os.ReadFile(path)
			check(err)
			return string(text)
		}
		check(os.WriteFile(path, []byte(before), 0o600))
		server := discover.Server{Transport: discover.Stdio, Command: "new", Args: []string{arg, "last"}, Env: map[string]string{"KEY": value + secret + value}}
		added := change(func(d *Draft) error { return d.Add("new", server) })
		inv, err := Load(path)
		check(err)
		if got := inv.Services["new"]; !slices.Equal(got.Args, server.Args) || got.Env["KEY"] != server.Env["KEY"] || inv.Services["old"].Command != "x" {
			t.Errorf("got %q and %q from\n%s", got.Args, got.Env, added)
		}
		if strings.Contains(added, secret) && !strings.Contains(arg, secret) {
			t.Errorf("the secret is in\n%s", added)
		}
		if after := change(func(d *Draft) error { _, err := d.Remove("new"); return err }); after != before {
			t.Errorf("%q\nbecame %q\nand then %q", before, added, after)
		}
	})
}
