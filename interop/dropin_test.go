//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestDropInForFastMCP runs each command line through both programs. They must
// exit alike and print the same, except for keys that only toolfab has.
func TestDropInForFastMCP(t *testing.T) {
	source, err := os.ReadFile("testdata/dropin.py")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"server.py": string(source),
		"mcp.json": `{"mcpServers": {"py": {"command": "fastmcp", "args": ["run", "server.py", "--no-banner"]},
			"twin": {"command": "fastmcp", "args": ["run", "server.py", "--no-banner"]}}}`,
		".cursor/mcp.json":               `{"mcpServers": {"ferry": {"type": "sse", "url": "https://ferry.example/sse"}}}`,
		"home/.claude.json":              `{"mcpServers": {"docs": {"type": "http", "url": "https://docs.example/mcp"}}}`,
		"home/.gemini/settings.json":     `{"mcpServers": {"orbit": {"httpUrl": "https://orbit.example/mcp"}}}`,
		"home/.config/goose/config.yaml": "extensions: {loom: {enabled: true, type: stdio, cmd: uvx, args: [loom]}}",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, line := range []string{
		"discover --json",
		"discover --source cursor --source goose --json",
		"list server.py --resources --prompts",
		"list server.py --resources --prompts --json",
		"list --command mcp-server-everything --resources --prompts --json",
		"call server.py greet name=World loud=yes --json",
		"call py add a=3 b=4",
		`call server.py create_item {"name":"Widget","tags":["a","b"]} --json`,
		`call server.py create_item --input-json {"name":"a","tags":[]} tags=["b"] --json`,
		"call server.py draw --json",
		"call server.py fail --json",
		"call server.py resource://docs/readme --json",
		"call server.py resource://docs/logo --json",
		"call server.py summarize --prompt topic=FastMCP --json",
		"call mcp.json py_add a=3 b=4 --json",
		`call --command mcp-server-everything --target echo --input-json {"message":"hi"} --json`,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			want, wantCode := outcome(t, dir, "fastmcp", line)
			got, code := outcome(t, dir, "toolfab", line)
			if code != wantCode {
				t.Errorf("exit code %d, and FastMCP's %d", code, wantCode)
			}
			var theirs, ours any = want, got
			if strings.HasSuffix(line, "--json") {
				if err := errors.Join(json.Unmarshal([]byte(want), &theirs), json.Unmarshal([]byte(got), &ours)); err != nil {
					t.Fatalf("%v\nfastmcp: %s\ntoolfab: %s", err, want, got)
				}
				dropAddedKeys(ours, theirs)
			}
			if diff := cmp.Diff(theirs, ours); diff != "" {
				t.Errorf("-fastmcp +toolfab:\n%s", diff)
			}
		})
	}
}

func outcome(t *testing.T, dir, program, line string) (stdout string, code int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need(t, program), strings.Fields(line)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(dir, "home"), "COLUMNS=200", "LANG=C.UTF-8"}
	out, err := cmd.Output()
	if len(out) == 0 {
		t.Fatalf("%s printed nothing: %v\n%s", program, err, &stderr)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

// dropAddedKeys removes the documented additions where FastMCP lacks them.
func dropAddedKeys(ours, theirs any) {
	switch ours := ours.(type) {
	case map[string]any:
		theirs, _ := theirs.(map[string]any)
		for key, value := range ours {
			if _, shared := theirs[key]; shared {
				dropAddedKeys(value, theirs[key])
			} else if key == "title" || key == "annotations" || key == "resourceTemplates" {
				delete(ours, key)
			}
		}
	case []any:
		theirs, _ := theirs.([]any)
		for i := range min(len(ours), len(theirs)) {
			dropAddedKeys(ours[i], theirs[i])
		}
	}
}
