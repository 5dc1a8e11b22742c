package discover

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestCodexMergesItsLayersKeyByKey(t *testing.T) {
	e, err := Find(machine(t, "linux", map[string]string{
		"home/.codex/config.toml":    "[projects.'ROOT/project']\ntrust_level = 'trusted'\n[mcp_servers.s]\ncommand = 'x'\nenv = {A = 'user', B = 'user'}",
		"project/.codex/config.toml": "[mcp_servers.s.env]\nA = 'project'",
	}, nil), "s")
	if got := fmt.Sprint(e.Written.Command, e.Written.Env); err != nil || got != "xmap[A:project B:user]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestServersMayStandAtTheTopOfAnMCPFile(t *testing.T) {
	const text = `{"$schema": "x", "a": {"command": "x"}, "b": {"url": "http://h"}}`
	env := machine(t, "linux", map[string]string{"project/.mcp.json": text, "project/.gemini/settings.json": text}, nil)
	entries, warnings := Scan(env)
	if got := summaries(entries); !slices.Equal(got, []string{"claude-code:a stdio: x", "claude-code:b http: http://h"}) || warnings != nil {
		t.Fatalf("got %q, %q", got, warnings)
	}
	read, _, err := ReadFile(env, filepath.Join(env.Dir, ".mcp.json"))
	if err != nil || len(read) != 2 || read[1].identity() != entries[1].identity() || read[0].identity() == read[1].identity() {
		t.Errorf("got %q, %v", summaries(read), err)
	}
}

func TestAProgramGetsTheProxyUnlessItHasItsOwn(t *testing.T) {
	t.Setenv("NODE_EXTRA_CA_CERTS", "ca.pem")
	t.Setenv("https_proxy", "http://user.example")
	t.Setenv("OTHER", "x")
	env := Server{Transport: Stdio, Env: map[string]string{"HTTPS_PROXY": "own"}}.ClientConfig().Command.Env
	for variable, want := range map[string]bool{"NODE_EXTRA_CA_CERTS=ca.pem": true, "HTTPS_PROXY=own": true, "https_proxy=http://user.example": false, "OTHER=x": false} {
		if slices.Contains(env, variable) != want {
			t.Errorf("%s is passed: %v", variable, !want)
		}
	}
}
