package discover

import (
	"cmp"
	"slices"
	"time"
)

// A source is a program that has a list of MCP servers.
type source struct {
	name string
	// added marks a source that FastMCP does not read.
	added bool
	// places lists where its servers are, strongest first.
	places func(*scanner) []place
	// off reports whether a list outside the entry switches it off.
	off func(*scanner, place, string) bool
	// merges makes a stronger entry override only the fields that it sets.
	merges bool
	// inWorkspace makes programs start in the project's folder.
	inWorkspace bool
	// untyped is the transport of a URL with no type; empty goes by its path.
	untyped Transport
	// timeout is the unit of the field of that name.
	timeout time.Duration
	syntax  syntax
}

func sources() []source {
	const ms, s = time.Millisecond, time.Second
	return []source{
		{name: "claude-desktop", places: claudeDesktop, timeout: ms},
		{name: "claude-code", places: claudeCode, off: claudeCodeOff, timeout: ms, syntax: braced | leaveUnset},
		{name: "cursor", places: cursor, inWorkspace: true, timeout: ms, syntax: envColon | editor},
		{name: "gemini", places: gemini, off: geminiOff, timeout: ms, syntax: braced | bare | percent | leaveUnset},
		{name: "goose", places: goose, timeout: s, syntax: braced | bare | ownEnv | leaveUnset},
		projectSource(),
		{name: "vscode", added: true, places: vscode, inWorkspace: true, timeout: ms, syntax: braced | envColon | editor},
		{name: "codex", added: true, places: codex, merges: true, untyped: HTTP, timeout: s},
		{name: "windsurf", added: true, places: windsurf, timeout: ms, syntax: envColon | fileColon},
		{name: "zed", added: true, places: zed, untyped: HTTP, timeout: s},
		{name: "opencode", added: true, places: opencode, merges: true, timeout: ms, syntax: noDollar},
		{name: "cline", added: true, places: cline, untyped: SSE, timeout: s, syntax: envColon | leaveUnset},
	}
}

// projectSource takes every editor's ${…} variables, since entries get pasted
// into mcp.json from all of them.
func projectSource() source {
	return source{
		name: "project", timeout: time.Millisecond, syntax: braced | envColon | editor | refuseUnset,
		places: func(s *scanner) []place { return ofProject.in(at("mcpServers", under(s.Dir, "mcp.json"))...) },
	}
}

func claudeDesktop(s *scanner) []place {
	const name = "claude_desktop_config.json"
	var paths []string
	if s.OS == "windows" {
		packages := under(cmp.Or(s.get("LOCALAPPDATA"), under(s.Home, "AppData", "Local")), "Packages")
		paths = within(packages, "Claude_*/LocalCache/Roaming/Claude/"+name)
	}
	return at("mcpServers", append(paths, under(s.settings(), "Claude", name))...)
}

func cursor(s *scanner) []place {
	var places []place
	for _, dir := range s.upwards(false) {
		if path := under(dir, ".cursor", "mcp.json"); exists(path) {
			places = []place{{path: path, key: []string{"mcpServers"}, workspace: dir, scope: ofProject}}
			break
		}
	}
	return append(places, at("mcpServers", under(s.Home, ".cursor", "mcp.json"))...)
}

func goose(s *scanner) []place {
	usual := s.byOS(under(s.xdg(), "goose"), under(s.xdg(), "goose"), under(s.appData(), "Block", "goose", "config"))
	return at("extensions", under(cmp.Or(under(s.get("GOOSE_PATH_ROOT"), "config"), usual), "config.yaml"))
}

func vscodeUserFolders(s *scanner) []string {
	return []string{under(s.settings(), "Code", "User"), under(s.settings(), "Code - Insiders", "User")}
}

func vscode(s *scanner) []place {
	places := at("servers", under(s.Dir, ".vscode", "mcp.json"))
	places = ofProject.in(append(places, at("settings.mcp.servers", within(s.Dir, "*.code-workspace")...)...)...)
	for _, user := range vscodeUserFolders(s) {
		places = append(places, at("servers", under(user, "mcp.json"))...)
		rare := append(at("servers", within(user, "profiles/*/mcp.json")...), at("mcp.servers", under(user, "settings.json"))...)
		places = append(places, ofUserRarely.in(rare...)...)
	}
	copilot := cmp.Or(s.get("COPILOT_HOME"), under(s.Home, ".copilot"))
	return append(places, ofUserRarely.in(at("mcpServers", under(copilot, "mcp-config.json"))...)...)
}

func windsurf(s *scanner) []place {
	const name = "mcp_config.json"
	devin := under(s.byOS(s.xdg(), s.xdg(), s.appData()), "devin")
	return slices.Concat(
		ofProject.in(at("mcpServers", under(s.Dir, ".devin", "mcp_config.local.json"), under(s.Dir, ".devin", name))...),
		ofUserIf(exists(devin)).in(at("mcpServers", under(devin, name))...),
		at("mcpServers", under(s.Home, ".codeium", "windsurf", name), under(s.Home, ".codeium", name)))
}

func ofUserIf(inUse bool) scope {
	if inUse {
		return ofUser
	}
	return ofUserRarely
}

func zed(s *scanner) []place {
	user := s.byOS(under(cmp.Or(s.get("FLATPAK_XDG_CONFIG_HOME"), s.xdg()), "zed"),
		under(s.Home, ".config", "zed"), under(s.appData(), "Zed"))
	return append(ofProject.in(at("context_servers", under(s.Dir, ".zed", "settings.json"))...), at("context_servers", under(user, "settings.json"))...)
}

func opencode(s *scanner) []place {
	var places []place
	file := func(of scope, path string) {
		places = append(places, max(of, ofUserRarely).in(at("mcp.servers", path)...)...)
		places = append(places, place{path: path, key: []string{"mcp"}, except: "servers", scope: of})
	}
	folder := func(of scope, dir string) {
		commented := under(dir, "opencode.jsonc")
		file(max(of, ofUserIf(exists(commented))), commented)
		file(of, under(dir, "opencode.json"))
	}
	folder(ofAdmin, s.byOS("/etc/opencode", "/Library/Application Support/opencode", under(s.programData(), "opencode")))
	folder(ofUser, s.get("OPENCODE_CONFIG_DIR"))
	for _, dir := range s.upwards(true) {
		folder(ofProject, under(dir, ".opencode"))
		folder(ofProject, dir)
	}
	file(ofUser, s.get("OPENCODE_CONFIG"))
	folder(ofUser, under(s.xdg(), "opencode"))
	folder(ofUser, s.byOS("", "", under(s.appData(), "opencode")))
	return places
}

func cline(s *scanner) []place {
	const name = "cline_mcp_settings.json"
	data := cmp.Or(s.get("CLINE_DATA_DIR"), under(cmp.Or(s.get("CLINE_DIR"), under(s.Home, ".cline")), "data"))
	paths := []string{cmp.Or(s.get("CLINE_MCP_SETTINGS_PATH"), under(data, "settings", name))}
	for _, user := range vscodeUserFolders(s) {
		paths = append(paths, under(user, "globalStorage", "saoudrizwan.claude-dev", "settings", name))
	}
	return at("mcpServers", paths...)
}
