// Package discover reads the MCP servers that editors and agents have been
// configured with. It starts nothing, and its warnings and errors quote no
// environment or header value.
package discover

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// ErrNoServers means that a file is valid JSON with no mcpServers key.
var ErrNoServers = errors.New("no mcpServers key")

// ErrNotFound means that no source has a server of some name.
var ErrNotFound = errors.New("no server")

// Sources lists the names of the sources, in the order that they are scanned.
func Sources() []string {
	var names []string
	for _, src := range sources() {
		names = append(names, src.name)
	}
	return names
}

// CheckSource fails for a name that is not among [Sources].
func CheckSource(name string) error {
	if slices.Contains(Sources(), name) {
		return nil
	}
	return fmt.Errorf("unknown source %q: use one of %s", name, strings.Join(Sources(), ", "))
}

// Scan lists the enabled servers of the named sources, or of all if none is
// named. A bad file or entry costs only itself, and becomes a warning.
func Scan(env Env, only ...string) (entries []Entry, warnings []string) {
	s := &scanner{Env: env}
	entries = s.scan(func(src source) bool { return len(only) == 0 || slices.Contains(only, src.name) })
	return entries, s.warnings
}

// Find looks up a server by name or by source:name. A bare name is sought in
// the sources that FastMCP reads, and in the others only if none has it.
func Find(env Env, name string) (Entry, error) {
	tiers := []func(source) bool{
		func(src source) bool { return !src.added },
		func(src source) bool { return src.added },
	}
	spelling := func(e Entry) string { return e.Name }
	if prefix, _, ok := strings.Cut(name, ":"); ok && slices.Contains(Sources(), prefix) {
		tiers = []func(source) bool{func(src source) bool { return src.name == prefix }}
		spelling = Entry.QualifiedName
	}
	s := &scanner{Env: env}
	var known []string
	for _, tier := range tiers {
		var matches []Entry
		var qualified []string
		for _, e := range s.scan(tier) {
			if spelling(e) == name {
				matches, qualified = append(matches, e), append(qualified, e.QualifiedName())
			}
			if strings.Contains(name, ":") {
				known = append(known, e.QualifiedName())
			} else {
				known = append(known, e.Name)
			}
		}
		if len(matches) == 1 {
			return matches[0], nil
		}
		if len(matches) > 1 {
			return Entry{}, fmt.Errorf("server name %q is ambiguous: use one of %s", name, strings.Join(qualified, ", "))
		}
	}
	hint := names.Hint(name, slices.Compact(slices.Sorted(slices.Values(known))))
	if hint == "" {
		hint = ": run `toolfab discover` to see the names"
	}
	for _, warning := range s.warnings {
		hint += "\n  skipped " + warning
	}
	return Entry{}, fmt.Errorf("%w named %q was found%s", ErrNotFound, name, hint)
}

// ReadFile lists the enabled servers of one mcpServers file, as source project.
func ReadFile(env Env, path string) (entries []Entry, warnings []string, err error) {
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		return nil, nil, err
	}
	return Parse(env, path, text)
}

// Parse is [ReadFile] for text that package textfile has already decoded. The
// error matches [ErrNoServers] if it is some other kind of JSON file.
func Parse(env Env, path string, text []byte) (entries []Entry, warnings []string, err error) {
	doc, err := parseJSON(text)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	key := "mcpServers"
	if doc.field(key) == nil {
		key = "servers" // as VS Code spells it
	}
	table := cmp.Or(doc.field(key), unwrapped(path, doc))
	if table == nil {
		return nil, nil, fmt.Errorf("%s: %w", path, ErrNoServers)
	}
	if !table.isObject() {
		return nil, nil, fmt.Errorf("%s: %s must be an object that maps names to servers", path, key)
	}
	workspace, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, nil, err
	}
	if base := filepath.Base(workspace); base == ".vscode" || base == ".cursor" {
		workspace = filepath.Dir(workspace)
	}
	s := &scanner{Env: env, docs: map[string]*node{path: doc}}
	entries = s.read(projectSource(), []place{{path: path, key: []string{key}, workspace: workspace}})
	return entries, s.warnings, nil
}
