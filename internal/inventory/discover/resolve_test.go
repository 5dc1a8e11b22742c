package discover

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	const every = `{"command": "x", "args": ["${A}", "${U:-d}", "$A", "${env:A}", "{env:A}", "${workspaceFolderBasename}", "${U}", "${env:U}"]}`
	for _, c := range []struct{ path, text, want string }{
		{"home/.config/Claude/claude_desktop_config.json", `{"mcpServers": {"s": ` + every + `}}`,
			"x [${A} ${U:-d} $A ${env:A} {env:A} ${workspaceFolderBasename} ${U} ${env:U}]"},
		{"project/.mcp.json", `{"mcpServers": {"s": ` + every + `}}`, "x [${B} d $A ${env:A} {env:A} ${workspaceFolderBasename} ${U} ${env:U}]"},
		{"project/.cursor/mcp.json", `{"mcpServers": {"s": ` + every + `}}`, "x [${A} ${U:-d} $A ${B} {env:A} project ${U} ] map[] ROOT/project "},
		{"home/.gemini/settings.json", `{"mcpServers": {"s": ` + every + `}}`, "x [${B} d ${B} ${env:A} {env:A}"},
		{"project/mcp.json", `{"mcpServers": {"s": ` + every + `}}`, "x [${B} d $A ${B} {env:A} project ${U} ${env:U}]"},
		{"project/mcp.json", `{"mcpServers": {"s": {"command": "x", "env": {"K": "${U}"}}}}`, "the variable U is not set"},
		{"project/mcp.json", `{"mcpServers": {"s": {"command": "x 'a b' ${B}", "cwd": "sub", "timeout": "1500",
			"env": {"N": 9007199254740993, "R": 1.10, "T": true, "Z": null}}}}`,
			"x [a b 2] map[N:9007199254740993 R:1.10 T:true] ROOT/project/sub  map[] {false   []  } 1.5s"},
		{"project/mcp.json", `{"mcpServers": {"s": {"url": "http://h/${B}", "auth": "bearer t"}}}`, "http://h/2 map[Authorization:Bearer t]"},
		{"project/.vscode/mcp.json", `{"servers": {"s": {"command": "x", "envFile": "${workspaceFolder}/.env", "env": {"L": "${input:api-key}"}}}}`,
			"map[K:from file L:given]"},
		{"project/.vscode/mcp.json", `{"servers": {"s": {"command": "${input:other}"}}}`, "set TOOLFAB_INPUT_OTHER"},
		{"project/opencode.json", `{"mcp": {"s": {"url": "http://h/{env:B}", "headers": {"K": "{file:key}"}, "oauth": {"client_id": "c", "scope": "r w"}}}}`,
			"http://h/2 map[K:secret] {false c  [r w]  }"},
		{"home/.config/goose/config.yaml", "extensions: {s: {uri: 'http://h/$B/${C}/$A', env_keys: [B], envs: {C: 0755}, timeout: 3}}",
			"http://h/2/0755/$A map[] {false   []  } 3s"},
		{"home/.codex/config.toml", "[mcp_servers.s]\nurl = 'http://h'\nbearer_token_env_var = 'B'\nenv_http_headers = {K = 'B', L = 'U'}",
			"map[Authorization:Bearer 2 K:2]"},
		{"home/.codex/config.toml", "[mcp_servers.s]\ncommand = 'x'\nenv_vars = ['B', {name = 'A'}, 'U']", "map[A:${B} B:2]"},
	} {
		env := machine(t, "linux",
			map[string]string{c.path: c.text, "project/.env": "K='from file'\nL=loses", "project/key": "secret\n"},
			map[string]string{"A": "${B}", "B": "2", "TOOLFAB_INPUT_API_KEY": "given"})
		e, err := Find(env, "s")
		if err != nil {
			t.Fatal(err)
		}
		s, _, err := e.Resolve()
		got := filepath.ToSlash(strings.ReplaceAll(fmt.Sprint(s, err), filepath.Dir(env.Home), "ROOT"))
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.path, got, c.want)
		}
	}
}

func TestSplitCommandKeepsWindowsPaths(t *testing.T) {
	got, err := SplitCommand(`"C:\Program Files\x.exe" C:\data`, "windows")
	if want := []string{`C:\Program Files\x.exe`, `C:\data`}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
