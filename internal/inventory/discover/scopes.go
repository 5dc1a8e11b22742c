package discover

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// The sources in this file store trust and off switches apart from their entries.

func claudeState(s *scanner) string {
	return under(cmp.Or(s.get("CLAUDE_CONFIG_DIR"), s.Home), ".claude.json")
}

// projectKey finds the key under which a file's projects table lists a folder,
// whichever slashes and symbolic links it was written with.
func projectKey(doc *node, dir string) string {
	target, _ := filepath.EvalSymlinks(dir)
	for _, m := range doc.field("projects").members() {
		if key := filepath.Clean(m.name); key == dir || key == target {
			return m.name
		}
	}
	return dir
}

func claudeCode(s *scanner) []place {
	system := s.byOS("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
	if managed := under(system, "managed-mcp.json"); exists(managed) {
		return ofAdmin.in(at("mcpServers", managed)...)
	}
	state := claudeState(s)
	local := place{path: state, key: []string{"projects", projectKey(s.doc(state), s.Dir), "mcpServers"}}
	return append(ofProject.in(local, at("mcpServers", under(s.Dir, ".mcp.json"))[0]), at("mcpServers", state)...)
}

func claudeCodeOff(s *scanner, p place, name string) bool {
	state := s.doc(claudeState(s))
	project := state.at("projects", projectKey(state, s.Dir))
	if project.field("disabledMcpServers").has(name) {
		return true
	}
	if filepath.Base(p.path) != ".mcp.json" {
		return false
	}
	settings := []*node{
		project,
		s.doc(under(cmp.Or(s.get("CLAUDE_CONFIG_DIR"), under(s.Home, ".claude")), "settings.json")),
		s.doc(under(s.Dir, ".claude", "settings.json")),
		s.doc(under(s.Dir, ".claude", "settings.local.json")),
	}
	return slices.ContainsFunc(settings, func(n *node) bool { return n.field("disabledMcpjsonServers").has(name) })
}

func geminiHome(s *scanner) string { return under(cmp.Or(s.get("GEMINI_CLI_HOME"), s.Home), ".gemini") }

func gemini(s *scanner) []place {
	system := s.byOS("/etc/gemini-cli", "/Library/Application Support/GeminiCli", under(s.programData(), "gemini-cli"))
	return slices.Concat(
		ofAdmin.in(at("mcpServers", cmp.Or(s.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), under(system, "settings.json")))...),
		ofProject.in(at("mcpServers", under(s.Dir, ".gemini", "settings.json"))...),
		at("mcpServers", under(geminiHome(s), "settings.json")),
		ofAdmin.in(at("mcpServers", s.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"))...))
}

func geminiOff(s *scanner, _ place, name string) bool {
	var allowed *node
	for _, p := range gemini(s) {
		lists := s.doc(p.path).field("mcp")
		if lists.field("excluded").has(name) {
			return true
		}
		allowed = cmp.Or(allowed, lists.field("allowed"))
	}
	switches := s.doc(under(geminiHome(s), "mcp-server-enablement.json"))
	return len(allowed.elements()) > 0 && !allowed.has(name) || switches.at(strings.ToLower(name), "enabled").is(false)
}

func codex(s *scanner) []place {
	user := under(cmp.Or(s.get("CODEX_HOME"), under(s.Home, ".codex")), "config.toml")
	dirs := s.upwards(true)
	trusted := func(dir string) bool {
		return s.doc(user).at("projects", projectKey(s.doc(user), dir), "trust_level").text() == "trusted"
	}
	var paths []string
	for i, dir := range dirs {
		if slices.ContainsFunc(dirs[i:], trusted) {
			paths = append(paths, under(dir, ".codex", "config.toml"))
		}
	}
	system := s.byOS("/etc/codex", "/etc/codex", under(s.programData(), "OpenAI", "Codex"))
	return slices.Concat(ofProject.in(at("mcp_servers", paths...)...), at("mcp_servers", user), ofAdmin.in(at("mcp_servers", under(system, "config.toml"))...))
}
