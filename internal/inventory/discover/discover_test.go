package discover

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// machine makes an Env whose files, named from its root, are the given ones.
// ROOT in a file or a variable stands for that root.
func machine(t testing.TB, goos string, files, vars map[string]string) Env {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700),
			os.WriteFile(path, []byte(strings.ReplaceAll(text, "ROOT", filepath.ToSlash(root))), 0o600))
		if err != nil {
			t.Fatal(err)
		}
	}
	return Env{OS: goos, Home: filepath.Join(root, "home"), Dir: filepath.Join(root, "project"),
		Lookup: func(name string) (string, bool) {
			value, ok := vars[name]
			return strings.ReplaceAll(value, "ROOT", root), ok
		}}
}

func summaries(entries []Entry) []string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, e.QualifiedName()+" "+e.Summary())
	}
	return lines
}

func TestConfigCases(t *testing.T) {
	cases, _ := filepath.Glob("testdata/configs/*")
	if len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, dir := range cases {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			files := map[string]string{}
			err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
				if err == nil && !d.IsDir() {
					var data []byte
					data, err = os.ReadFile(filepath.Join(dir, name))
					files[name] = string(bytes.ReplaceAll(data, []byte("@PROJECT@"), []byte("ROOT/project")))
				}
				return err
			})
			var spec struct {
				Servers []struct{ Name, Source, Transport, Target string }
				Warns   bool
			}
			if err := errors.Join(err, json.Unmarshal([]byte(files["want.json"]), &spec)); err != nil {
				t.Fatal(err)
			}
			var want []string
			for _, s := range spec.Servers {
				want = append(want, s.Source+":"+s.Name+" "+s.Transport+": "+s.Target)
			}
			entries, warnings := Scan(machine(t, "linux", files, nil))
			got := summaries(entries)
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) || (len(warnings) > 0) != spec.Warns {
				t.Errorf("got %q\nwant %q\nwarnings %q", got, want, warnings)
			}
		})
	}
}

const oneServer = `{"mcpServers": {"a": {"command": "x"}}}`

func TestPlaces(t *testing.T) {
	const (
		servers  = `{"servers": {"a": {"command": "x"}}}`
		zed      = `{"context_servers": {"a": {"command": {"path": "x"}}, "extension": {"settings": {}}}}`
		goose    = "extensions: {a: {type: stdio, cmd: x}}"
		codex    = "[mcp_servers.a]\ncommand = 'x'"
		opencode = `{"mcp": {"a": {"type": "local", "command": ["x"]}}}`
		mac      = "home/Library/Application Support/"
		roaming  = "home/AppData/Roaming/"
	)
	for _, c := range []struct{ source, goos, path, text, variable string }{
		{"claude-desktop", "darwin", mac + "Claude/claude_desktop_config.json", oneServer, ""},
		{"claude-desktop", "windows", "moved/Claude/claude_desktop_config.json", oneServer, "APPDATA"},
		{"claude-desktop", "windows", "home/AppData/Local/Packages/Claude_9z/LocalCache/Roaming/Claude/claude_desktop_config.json", oneServer, ""},
		{"claude-desktop", "linux", "moved/Claude/claude_desktop_config.json", oneServer, "XDG_CONFIG_HOME"},
		{"claude-code", "linux", "moved/.claude.json", oneServer, "CLAUDE_CONFIG_DIR"},
		{"cursor", "linux", ".cursor/mcp.json", oneServer, ""},
		{"gemini", "linux", "moved/.gemini/settings.json", oneServer, "GEMINI_CLI_HOME"},
		{"goose", "darwin", "home/.config/goose/config.yaml", goose, ""},
		{"goose", "windows", roaming + "Block/goose/config/config.yaml", goose, ""},
		{"goose", "linux", "moved/config/config.yaml", goose, "GOOSE_PATH_ROOT"},
		{"vscode", "darwin", mac + "Code - Insiders/User/mcp.json", servers, ""},
		{"vscode", "windows", roaming + "Code/User/profiles/7f/mcp.json", servers, ""},
		{"vscode", "linux", "project/team.code-workspace", `{"settings": {"mcp": ` + servers + `}}`, ""},
		{"vscode", "linux", "home/.copilot/mcp-config.json", oneServer, ""},
		{"codex", "windows", "moved/config.toml", codex, "CODEX_HOME"},
		{"windsurf", "windows", roaming + "devin/mcp_config.json", oneServer, ""},
		{"zed", "linux", "project/.zed/settings.json", zed, ""},
		{"zed", "darwin", "home/.config/zed/settings.json", zed, ""},
		{"zed", "windows", roaming + "Zed/settings.json", zed, ""},
		{"opencode", "linux", "moved/opencode.jsonc", opencode, "OPENCODE_CONFIG_DIR"},
		{"cline", "linux", "moved/data/settings/cline_mcp_settings.json", `{"mcpServers": {"a": {"transport": {"type": "stdio", "command": "x"}}}}`, "CLINE_DIR"},
	} {
		entries, warnings := Scan(machine(t, c.goos, map[string]string{c.path: c.text}, map[string]string{c.variable: "ROOT/moved"}))
		if got := summaries(entries); !slices.Equal(got, []string{c.source + ":a stdio: x"}) || warnings != nil {
			t.Errorf("%s on %s: got %q, %q", c.path, c.goos, got, warnings)
		}
	}
}

func TestSwitchesOutsideTheEntry(t *testing.T) {
	files := map[string]string{
		"home/.gemini/settings.json": `{"mcp": {"excluded": ["b"], "allowed": ["a", "b", "C"]},
			"mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}, "C": {"command": "x"}, "d": {"command": "x"}}}`,
		"home/.gemini/mcp-server-enablement.json": `{"c": {"enabled": false}}`,
		"project/.codex/config.toml":              "[mcp_servers.local]\ncommand = 'y'",
	}
	want := []string{"gemini:a stdio: x"}
	for range 2 {
		if entries, _ := Scan(machine(t, "linux", files, nil)); !slices.Equal(summaries(entries), want) {
			t.Errorf("got %q, want %q", summaries(entries), want)
		}
		files["home/.codex/config.toml"] = "[projects.'ROOT/project']\ntrust_level = 'trusted'"
		want = append(want, "codex:local stdio: y")
	}
}

func TestSpecFind(t *testing.T) {
	env := machine(t, "linux", map[string]string{
		"project/mcp.json":         `{"mcpServers": {"twice": {"command": "x"}, "weather": {"command": "x"}, "bad": {}}}`,
		"home/.cursor/mcp.json":    `{"mcpServers": {"twice": {"command": "x"}}}`,
		"project/.vscode/mcp.json": `{"servers": {"weather": {"command": "x"}, "a:b": {"command": "x"}}}`,
	}, nil)
	for name, want := range map[string]string{
		"weather":        "project:weather",
		"vscode:weather": "vscode:weather",
		"cursor:twice":   "cursor:twice",
		"a:b":            "vscode:a:b",
		"twice":          "use one of cursor:twice, project:twice",
		"wether":         "Did you mean: weather?",
		"bad":            `mcp.json:1: server "bad": it has neither a command nor a url`,
	} {
		e, err := Find(env, name)
		if err == nil && e.QualifiedName() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Find(%q) = %s, %v; want %s", name, e.QualifiedName(), err, want)
		}
	}
}

func TestFaultsAreConfinedAndQuoteNoValue(t *testing.T) {
	for text, want := range map[string]string{
		`"b": {"command": "y", "env": {"K": ["hunter2"]}}`: "env.K must be text",
		`"b": {"command": "y", "args": "hunter2"}`:         "args must be a list",
		`"b": {"url": "hunter2.example/mcp"}`:              "url must be an http",
		`"b": {"type": "ws", "url": "ws://h/hunter2"}`:     `type "ws" is not supported`,
		`"b": {"command": "y", "command": "hunter2"}`:      "command is given more than once",
		`"b": "hunter2"`:                                     "must be an object",
		`"b": {"comand": "hunter2"}`:                         `Did you mean "command" for "comand"?`,
		`"//": "a remark",` + "\n" + `"a": {"command": "x"}`: `m.json:2: server "a" is defined more than once`,
	} {
		entries, warnings, err := Parse(System(), "m.json", []byte(`{"mcpServers": {"a": {"command": "x"}, `+text+`}}`))
		if err != nil || len(entries) != 1 || len(warnings) != 1 || !strings.Contains(warnings[0], want) || strings.Contains(warnings[0], "hunter2") {
			t.Errorf("%s: got %q, %q, %v", text, summaries(entries), warnings, err)
		}
	}
	_, warnings := Scan(machine(t, "linux", map[string]string{
		"project/mcp.json":               `{"mcpServers": {"a": {"env": {"K": hunter2}}}}`,
		"home/.cursor/mcp.json":          strings.Repeat("[", 5_000_000),
		"home/.codex/config.toml":        "K = hunter2",
		"home/.config/goose/config.yaml": "K: [hunter2",
		"home/.claude.json":              "// emptied\n",
	}, nil))
	if len(warnings) != 4 || strings.Contains(strings.Join(warnings, ""), "hunter2") {
		t.Errorf("got %q", warnings)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(oneServer)
	f.Add(`{"mcpServers": {"a": {"config": {"url": "http://h/${A:-b}", "oauth": {"scopes": "a b"}},},}} // x`)
	f.Add(`{"servers": {"a": {"command": "x '${input:k}' ${env:B}"}}}`)
	env := machine(f, "linux", nil, nil)
	f.Fuzz(func(t *testing.T, text string) {
		entries, _, _ := Parse(env, filepath.Join(env.Dir, "mcp.json"), []byte(text))
		for _, e := range entries {
			if e.envFile = ""; (e.Written.Command == "") == (e.Written.URL == "") {
				t.Errorf("%q has not exactly one of a command and a URL", e.Name)
			}
			if s, _, err := e.Resolve(); err == nil && s.Transport != Stdio && !isWebURL(s.URL) {
				t.Errorf("%q resolved to %q", e.Name, s.URL)
			}
		}
	})
}

// The files that are not JSON reach the same reader, as JSON.
func FuzzOtherFormats(f *testing.F) {
	f.Add("extensions:\n  a: &x {cmd: b, args: [0755], envs: {A: ~}}\n  c: *x\n")
	f.Add("[mcp_servers.a]\ncommand = 'b'\nenv = {A = 1979-05-27}\nstartup_timeout_sec = 1.5\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func([]byte) (*node, error){parseYAML, parseTOML} {
			doc, err := parse([]byte(text))
			if err != nil || doc == nil {
				continue
			}
			if !doc.isObject() || !json.Valid(doc.raw) {
				t.Errorf("became %s", doc.raw)
			}
		}
	})
}
