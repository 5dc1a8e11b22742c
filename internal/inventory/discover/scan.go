package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// A place is an object, in some file, that maps names to servers.
type place struct {
	path string
	key  []string
	// except is a member that is no server.
	except string
	// workspace is the project's folder, if it is not the working one.
	workspace string
	scope     scope
}

// A scope says whose place it is, for a command that writes there.
type scope int

const (
	ofUser scope = iota
	// ofUserRarely is a place that gets a server only if it has some already.
	ofUserRarely
	ofProject
	ofAdmin
)

// in gives places a scope.
func (s scope) in(places ...place) []place {
	for i := range places {
		places[i].scope = s
	}
	return places
}

// at makes the places at one dotted key of several files.
func at(key string, paths ...string) []place {
	places := make([]place, len(paths))
	for i, path := range paths {
		places[i] = place{path: path, key: strings.Split(key, ".")}
	}
	return places
}

// within lists the files of a folder that match a pattern.
func within(folder, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(folder), pattern) // the patterns are constant and valid
	for i, path := range paths {
		paths[i] = filepath.Join(folder, path)
	}
	return paths
}

// A scanner reads each file once and gathers the warnings.
type scanner struct {
	Env
	docs     map[string]*node
	warnings []string
}

func (s *scanner) warnf(path string, line int, format string, args ...any) {
	if line > 0 {
		path = fmt.Sprintf("%s:%d", path, line)
	}
	if warning := path + ": " + fmt.Sprintf(format, args...); !slices.Contains(s.warnings, warning) {
		s.warnings = append(s.warnings, warning)
	}
}

// doc returns a parsed file, or nil if it is missing or bad.
func (s *scanner) doc(path string) *node {
	if doc, seen := s.docs[path]; seen || path == "" {
		return doc
	}
	doc, err := load(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		s.warnings = append(s.warnings, err.Error())
	}
	if s.docs == nil {
		s.docs = map[string]*node{}
	}
	s.docs[path] = doc
	return doc
}

func load(path string) (*node, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: not a regular file", path) // opening a pipe would wait for ever
	}
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		return nil, err
	}
	parse := parseJSON
	switch filepath.Ext(path) {
	case ".yaml":
		parse = parseYAML
	case ".toml":
		parse = parseTOML
	}
	doc, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

func (s *scanner) scan(wanted func(source) bool) []Entry {
	var entries []Entry
	for _, src := range sources() {
		if wanted(src) {
			entries = append(entries, s.read(src, src.places(s))...)
		}
	}
	return entries
}

// A definition is what a source says under one name.
type definition struct {
	member
	place   place
	layered bool
}

// definitions lists the strongest definition of each name.
func (s *scanner) definitions(src source, places []place) []definition {
	var found []definition
	index := map[string]int{}
	for _, p := range places {
		table := cmp.Or(s.doc(p.path).at(p.key...), unwrapped(p.path, s.doc(p.path)))
		if table != nil && !table.isObject() {
			s.warnf(p.path, table.line, "%s must be an object that maps names to servers", p.key[len(p.key)-1])
		}
		for _, m := range table.members() {
			if m.repeated {
				s.warnf(p.path, m.line, "server %q is defined more than once: the last one counts", m.name)
			}
			switch i, seen := index[m.name]; {
			case p.except != "" && m.name == p.except, isComment(m):
			case !seen:
				index[m.name] = len(found)
				found = append(found, definition{member: m, place: p})
			case src.merges:
				found[i].node, found[i].layered = found[i].over(m.node), true
			}
		}
	}
	return found
}

// unwrapped returns the servers at the top level of an mcp.json that has no key for them, or nil.
func unwrapped(path string, doc *node) *node {
	if strings.TrimPrefix(filepath.Base(path), ".") != "mcp.json" || doc.field("mcpServers", "servers") != nil {
		return nil
	}
	servers := slices.DeleteFunc(slices.Clone(doc.members()), func(m member) bool { return m.field("command", "url", "httpUrl", "serverUrl") == nil })
	if len(servers) == 0 {
		return nil
	}
	return &node{raw: doc.raw, line: doc.line, split: servers}
}

// isComment recognises the members that people add to JSON as remarks.
func isComment(m member) bool {
	return !m.isObject() && m.name != "" && strings.ContainsAny(m.name[:1], "/_#$")
}

func (s *scanner) read(src source, places []place) []Entry {
	var entries []Entry
	for _, d := range s.definitions(src, places) {
		if isOff(d.node) || src.off != nil && src.off(s, d.place, d.name) {
			continue
		}
		e := Entry{
			Name: d.name, Source: src.name, Path: d.place.path, Line: d.line,
			env: s.Env, from: src, key: d.place.key, scope: d.place.scope, layered: d.layered, workspace: cmp.Or(d.place.workspace, s.Dir), inputs: s.doc(d.place.path).field("inputs"),
		}
		if err := e.fill(d.node); err != nil {
			s.warnf(e.Path, e.Line, "server %q: %v", e.Name, err)
			continue
		}
		entries = append(entries, e)
	}
	return entries
}
