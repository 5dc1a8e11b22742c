package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// FuzzInstall checks, for any content of an editor's file, that a refusal changes
// nothing, that other entries and comments survive, and that undo gives the same bytes.
func FuzzInstall(f *testing.F) {
	for i, text := range []string{
		"// note1\n{\"theme\": 1e3, /* note2 */ \"mcpServers\": {\n\t// note3\n\t\"a\": {\"command\": \"x\"},\n\t\"b\": {\"url\": \"https://b.example\"}, // note4\n}}",
		"# note1\nextensions:\n  # note2\n  a: {type: stdio, cmd: x}\n  b: # note3\n    type: stdio\n    cmd: y\n# note4\ntheme: |\n  text\n",
		"# note1\ntheme = '''\n[x]'''\n[mcp_servers.a]\ncommand = \"x\"\n\n# note2\n[mcp_servers.b] # note3\ncommand = \"y\"\n[other]\n",
		"\uFEFF{\"mcpServers\": null} // note1", "extensions: # note1\r\n", "mcp_servers = {a = {command = \"x\"}} # note1",
	} {
		f.Add(uint8(i), text, false)
		f.Add(uint8(i), text, true)
	}
	f.Fuzz(checkInstall)
}

func checkInstall(t *testing.T, which uint8, text string, takeOver bool) {
	if strings.Contains(text, discover.GatewayName) {
		return // such an entry is replaced, with its comments
	}
	editors := [][2]string{{"cursor", ".cursor/mcp.json"}, {"goose", ".config/goose/config.yaml"}, {"codex", ".codex/config.toml"}}
	root, editor := t.TempDir(), editors[int(which)%len(editors)]
	e := editorIn(t, root, editor[0])
	path := filepath.Join(e.Env.Home, editor[1])
	write(t, path, text)
	before := tree(e.Env.Home)
	others := func() (list []string) {
		entries, _ := discover.Scan(e.Env, e.Name)
		for _, entry := range entries {
			if entry.Name != discover.GatewayName && (!takeOver || entry.Name != "a") {
				list = append(list, fmt.Sprintf("%s %+v", entry.Name, entry.Written))
			}
		}
		return list
	}
	kept := others()
	var draft *inventory.Draft
	var err error
	if takeOver {
		write(t, filepath.Join(root, "inventory.yaml"), "services: {a: {server: '"+e.Name+":a'}}")
		draft, err = inventory.OpenDraft(filepath.Join(root, "inventory.yaml"))
		must(t, err)
	}
	var removed int
	e.Reportf = func(format string, args ...any) {
		if strings.HasPrefix(fmt.Sprintf(format, args...), "Removed") {
			removed++
		}
	}
	if _, err := e.Install(gateway, draft); err == nil {
		data, _ := os.ReadFile(path)
		// A copy of the entry that is taken over goes with it.
		if now := others(); removed < 2 && !slices.Equal(now, kept) {
			t.Errorf("the other entries were %q, and are %q", kept, now)
		}
		notes := regexp.MustCompile(`note\d`)
		// Comments inside the entry go too, so only one before its name is certain to stay.
		above, _, _ := strings.Cut(text, "a")
		got, want := notes.FindAllString(string(data), -1), notes.FindAllString(text, -1)
		if removed == 0 && !slices.Equal(got, want) || strings.Contains(above, "note1") && !slices.Contains(got, "note1") {
			t.Errorf("%q became %q", text, data)
		}
		if changed, err := e.Install(gateway, nil); changed || err != nil {
			t.Errorf("installing again changes %q: %v", data, err)
		}
		must(t, e.Undo())
	}
	if diff := cmp.Diff(before, tree(e.Env.Home)); diff != "" {
		t.Error(diff)
	}
}
