package install_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/inventory/install"
)

var gateway = discover.Server{Transport: discover.Stdio, Command: "/bin/toolfab", Args: []string{"serve", "--stdio"}, Env: map[string]string{"A": "b"}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func editorIn(t *testing.T, root, name string) install.Editor {
	env := discover.Env{OS: "linux", Home: filepath.Join(root, "home"), Dir: filepath.Join(root, "project"), Lookup: func(string) (string, bool) { return "", false }}
	return install.Editor{Name: name, Env: env, Records: t.TempDir(), Reportf: t.Logf, Warnf: t.Logf}
}

func write(t *testing.T, path, text string) {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

// tree has the content of each file, and "" for each folder.
func tree(root string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		files[path] = string(data)
		return nil
	})
	return files
}

// Each editor reads back what it was given, in a home that had no file for it.
func TestEveryEditor(t *testing.T) {
	root := t.TempDir()
	empty := tree(root)
	for _, name := range discover.Sources() {
		e := editorIn(t, root, name)
		for _, s := range []discover.Server{gateway, {Transport: discover.HTTP, URL: "https://tools.example/mcp"}} {
			if discover.Spell(name, s) == nil {
				continue
			}
			_, err := e.Install(s, nil)
			must(t, err)
			entries, warnings := discover.Scan(e.Env, name)
			if len(entries) != 1 || warnings != nil || entries[0].Written.Transport != s.Transport || entries[0].Summary() != (discover.Entry{Written: s}).Summary() || len(entries[0].Written.Env) != len(s.Env) {
				t.Errorf("%s has %+v: %v", name, entries, warnings)
			}
		}
		must(t, e.Undo())
		if diff := cmp.Diff(empty, tree(root)); diff != "" {
			t.Fatalf("%s: %s", name, diff)
		}
	}
}

// Whatever is taken from the sample files is the same server in the inventory.
func TestSamples(t *testing.T) {
	samples, _ := filepath.Glob("../discover/testdata/configs/*")
	taken := 0
	for _, sample := range samples {
		root := t.TempDir()
		must(t, os.CopyFS(root, os.DirFS(sample)))
		env := editorIn(t, root, "").Env
		entries, _ := discover.Scan(env)
		text := []byte("services:\n")
		for i, e := range entries {
			text = fmt.Appendf(text, "  s%d: {server: %q}\n", i, e.QualifiedName())
		}
		path := filepath.Join(env.Dir, "inventory.yaml")
		write(t, path, string(text))
		servers := make([]discover.Server, len(entries))
		for i, e := range entries {
			servers[i], _ = e.Known()
		}
		for _, name := range discover.Sources() {
			if !slices.ContainsFunc(entries, func(e discover.Entry) bool { return e.Source == name }) {
				continue
			}
			installAndUndo(t, sample, root, name, path)
		}
		inv, err := inventory.Load(path)
		must(t, err)
		for i, want := range servers {
			if s := inv.Services[fmt.Sprint("s", i)]; s.Server == "" {
				taken++
				want.OAuth.Off = false
				if got, _, _ := s.Locate(env.Dir); !got.Same(want, env.Dir) || got.Transport != want.Transport {
					t.Errorf("%s: got %+v, want %+v", sample, got, want)
				}
			}
		}
	}
	if taken < 30 {
		t.Errorf("only %d entries were taken over", taken)
	}
}

func installAndUndo(t *testing.T, sample, root, name, path string) {
	e := editorIn(t, root, name)
	before := tree(e.Env.Home)
	draft, err := inventory.OpenDraft(path)
	must(t, err)
	if _, err := e.Install(gateway, draft); err == nil {
		must(t, e.Undo())
	} else if !strings.Contains(sample, "broken-files") {
		t.Errorf("%s, %s: %v", sample, name, err)
	}
	if diff := cmp.Diff(before, tree(e.Env.Home)); diff != "" {
		t.Errorf("%s, %s: %s", sample, name, diff)
	}
}

func TestUndoKeepsLaterChanges(t *testing.T) {
	root := t.TempDir()
	e, path := editorIn(t, root, "cursor"), filepath.Join(root, "home", ".cursor", "mcp.json")
	write(t, path, `{"mcpServers": {"a": {"command": "a" /* why */}, "b": {"command": "b"}}}`)
	write(t, filepath.Join(e.Env.Dir, "inventory.yaml"), "services: {a: {server: a}, b: {command: b}}")
	draft, err := inventory.OpenDraft(filepath.Join(e.Env.Dir, "inventory.yaml"))
	must(t, err)
	_, err = e.Install(gateway, draft)
	must(t, err)

	write(t, path, `{"mcpServers": `)
	if err := e.Undo(); err == nil || tree(root)[path] != `{"mcpServers": ` {
		t.Errorf("undoing in a broken file gave %v", err)
	}
	write(t, path, `{"theme": 1, "mcpServers": {"toolfab": {"command": "x"}, "b": {"command": "newer"}}}`)
	must(t, e.Undo())
	if got := tree(root)[path]; got != `{"theme": 1, "mcpServers": {"b": {"command": "newer"}, "a": {"command": "a" /* why */}}}` {
		t.Error(got)
	}
}

func TestLinksAndPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes, and its links need a privilege")
	}
	root := t.TempDir()
	e, link, target := editorIn(t, root, "project"), filepath.Join(root, "project", "mcp.json"), filepath.Join(root, "project", "dotfiles", "mcp.json")
	write(t, target, "{}")
	must(t, os.Symlink("dotfiles/mcp.json", link))
	must(t, os.Chmod(target, 0o440))
	if _, err := e.Install(gateway, nil); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("a read-only file gave %v", err)
	}
	must(t, os.Chmod(target, 0o660))
	_, err := e.Install(gateway, nil)
	must(t, err)
	info, _ := os.Stat(target)
	if _, err := os.Readlink(link); err != nil || info.Mode() != 0o660 || !strings.Contains(tree(root)[target], "toolfab") {
		t.Errorf("the mode is %v and the text %s: %v", info.Mode(), tree(root)[target], err)
	}
}

func TestStoredRecord(t *testing.T) {
	root := t.TempDir()
	e, path := editorIn(t, root, "cursor"), filepath.Join(root, "mcp.json")
	fixture, err := os.ReadFile("testdata/cursor-v1.json")
	must(t, err)
	record := strings.Replace(string(fixture), `"PATH"`, string(rawjson.Quote(path)), 1)
	write(t, path, `{"mcpServers": {"toolfab": {}, "b": {}}}`)
	write(t, filepath.Join(e.Records, "cursor.json"), strings.Replace(record, `"version":1`, `"version":2`, 1))
	if err := e.Undo(); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later version gave %v", err)
	}
	write(t, filepath.Join(e.Records, "cursor.json"), record)
	must(t, e.Undo())
	if got := tree(root)[path]; got != `{"mcpServers": {"b": {}, "a": {"command": "a"}}}` {
		t.Error(got)
	}
}
