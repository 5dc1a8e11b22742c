package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAServicesOwnKeysWinOverTheEditors(t *testing.T) {
	dir := t.TempDir()
	const servers = `{"mcpServers": {
		"program": {"command": "run", "env": {"A": "editor", "B": "editor"}},
		"remote": {"url": "https://example.test/mcp", "headers": {"X-A": "editor", "X-B": "editor"}}}}`
	if err := os.WriteFile(filepath.Join(dir, "mcp.json"), []byte(servers), 0o600); err != nil {
		t.Fatal(err)
	}
	server, _, err := (&Service{Server: "project:program", Transport: "sse", Env: map[string]string{"B": "own"}}).Locate(dir)
	if c := server.ClientConfig().Command; err != nil || c == nil || c.Dir != dir || !slices.Equal(c.Env[len(c.Env)-2:], []string{"A=editor", "B=own"}) {
		t.Errorf("the program: %+v, %v", c, err)
	}
	server, _, err = (&Service{Server: "project:remote", Transport: "sse", Headers: map[string]string{"X-B": "own"}}).Locate(dir)
	if c := server.ClientConfig(); err != nil || c.Command != nil || !c.SSE || c.Header.Get("X-A")+c.Header.Get("X-B") != "editorown" {
		t.Errorf("the remote server: %+v, %v", c, err)
	}
}
