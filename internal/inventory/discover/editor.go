package discover

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Table is an object, in an editor's file, that maps names to servers. Neither need exist.
type Table struct {
	Path string
	// Key leads to it, spelled as in the file.
	Key []string
	// Entries are its enabled servers, including those that a stronger table hides.
	Entries []Entry
	// Usual marks the one table to which a new server is added.
	Usual bool
}

// Tables lists those of a source, strongest first. It fails if one of the files cannot be read.
func Tables(env Env, name string) (tables []Table, err error) {
	if err := CheckSource(name); err != nil {
		return nil, err
	}
	s, src := &scanner{Env: env}, sources()[slices.Index(Sources(), name)]
	places := distinct(src.places(s))
	for _, p := range places {
		s.doc(p.path)
	}
	if len(s.warnings) > 0 {
		return nil, errors.New(s.warnings[0])
	}
	merged := s.read(src, places)
	for _, p := range places {
		t := Table{Path: p.path, Key: spelled(s.doc(p.path), p), Entries: s.read(src, []place{p})}
		if src.merges {
			t.Entries = slices.DeleteFunc(slices.Clone(merged), func(e Entry) bool { return e.Path != p.path || !slices.Equal(e.key, p.key) })
		}
		tables = append(tables, t)
	}
	usual := s.usual(places)
	switch {
	case usual < 0:
		return nil, fmt.Errorf("%s has no file here that a user may change: an administrator manages its servers, or HOME is not set", name)
	case src.off != nil && src.off(s, places[usual], GatewayName):
		return nil, fmt.Errorf("the settings of %s switch off a server named %s: allow that name first", name, GatewayName)
	}
	tables[usual].Usual = true
	return tables, nil
}

// distinct drops a project's place that is also the user's, as in the home folder.
func distinct(places []place) (kept []place) {
	id := func(p place) string { return Entry{Path: p.path, key: p.key}.identity() }
	for i, p := range places {
		if p.path != "" && !slices.ContainsFunc(places[i+1:], func(later place) bool { return id(later) == id(p) }) {
			kept = append(kept, p)
		}
	}
	return kept
}

// usual chooses the user's place that shows the most signs of use.
func (s *scanner) usual(places []place) int {
	for _, fits := range []func(place) bool{
		func(p place) bool { return p.scope <= ofUserRarely && s.doc(p.path).at(p.key...) != nil },
		func(p place) bool { return p.scope == ofUser && exists(p.path) },
		func(p place) bool { return p.scope == ofUser && exists(filepath.Dir(p.path)) },
		func(p place) bool { return p.scope == ofUser },
		func(p place) bool { return p.scope == ofProject && len(places) == 1 },
	} {
		if i := slices.IndexFunc(places, fits); i >= 0 {
			return i
		}
	}
	return -1
}

// spelled is a place's key as a file has it. It is empty for servers at the top level.
func spelled(doc *node, p place) []string {
	if doc.at(p.key...) == nil && unwrapped(p.path, doc) != nil {
		return nil
	}
	key := slices.Clone(p.key)
	for i, name := range key {
		inner := doc.field(name)
		for _, m := range doc.members() {
			if m.node == inner {
				key[i] = m.name
			}
		}
		doc = inner
	}
	return key
}

// Spell writes a program, or a URL with no headers, as an entry of a source.
// It is nil for a URL if the source takes only programs.
func Spell(source string, s Server) json.RawMessage {
	var entry rawjson.Object
	text := func(name, value string) {
		if value != "" {
			entry = entry.With(name, rawjson.Quote(value))
		}
	}
	if source == "goose" {
		entry = entry.With("enabled", rawjson.Marshal(true))
		text("name", GatewayName)
	}
	if s.Transport != Stdio {
		if source == "claude-desktop" {
			return nil
		}
		text("type", map[string]string{"claude-code": "http", "vscode": "http", "goose": "streamable_http", "opencode": "remote", "cline": "streamableHttp"}[source])
		text(cmp.Or(map[string]string{"gemini": "httpUrl", "goose": "uri", "windsurf": "serverUrl"}[source], "url"), s.URL)
		return entry.JSON()
	}
	text("type", map[string]string{"claude-code": "stdio", "vscode": "stdio", "goose": "stdio", "opencode": "local"}[source])
	if source == "opencode" {
		entry = entry.With("command", rawjson.Marshal(append([]string{s.Command}, s.Args...)))
	} else {
		text(cmp.Or(map[string]string{"goose": "cmd"}[source], "command"), s.Command)
		entry = entry.With("args", rawjson.Marshal(s.Args))
	}
	if len(s.Env) > 0 {
		entry = entry.With(cmp.Or(map[string]string{"goose": "envs", "opencode": "environment"}[source], "env"), rawjson.Marshal(s.Env))
	}
	return entry.JSON()
}
