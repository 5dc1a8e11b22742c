package discover

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Same reports whether two servers are started or reached alike. dir is the
// working folder of a program that names none.
func (s Server) Same(other Server, dir string) bool {
	if s.Transport == Stdio {
		return s.Command == other.Command && slices.Equal(s.Args, other.Args) && maps.Equal(s.Env, other.Env) &&
			filepath.Clean(cmp.Or(s.Cwd, dir)) == filepath.Clean(cmp.Or(other.Cwd, dir))
	}
	return s.URL == other.URL && reflect.DeepEqual(s.ClientConfig().Header, other.ClientConfig().Header) && reflect.DeepEqual(s.OAuth, other.OAuth)
}

// Is reports whether both are one entry of one file.
func (e Entry) Is(other Entry) bool { return e.identity() == other.identity() }

// Same reports whether two entries are of one server, however their editors
// write it. Two names for a URL in one editor may be two accounts, so they are not.
func (e Entry) Same(other Entry) bool {
	if e.Written.Transport != Stdio && e.Source == other.Source && e.Name != other.Name {
		return false
	}
	a, known := e.Known()
	b, otherKnown := other.Known()
	if !known || !otherKnown {
		return e.workspace == other.workspace && e.envFile == other.envFile && e.bearerVar == other.bearerVar &&
			maps.Equal(e.headerVars, other.headerVars) && e.Written.Same(other.Written, e.env.Dir)
	}
	return a.Same(b, e.env.Dir)
}

// Known is [Entry.Resolve] that asks nobody, and reports whether every variable had a value.
func (e Entry) Known() (Server, bool) {
	e.env.Ask = nil
	s, warnings, err := e.Resolve()
	return s, err == nil && warnings == nil
}

// GatewayName is the name of the entry that toolfab install adds.
const GatewayName = "toolfab"

// RunsToolfab reports whether an entry starts a gateway, directly or through a launcher.
func (e Entry) RunsToolfab() bool {
	words := append([]string{e.Written.Command}, e.Written.Args...)
	if line, err := SplitCommand(e.Written.Command, e.env.OS); err == nil && len(words) == 1 {
		words = line
	}
	for i, word := range words[:len(words)-1] {
		rest := words[i+1:]
		inventory := rest[0] == "connect" && slices.ContainsFunc(rest, func(arg string) bool { return strings.HasSuffix(arg, ".yaml") })
		if strings.HasPrefix(filepath.Base(word), "toolfab") && (rest[0] == "serve" || inventory || i == 0 && slices.Contains(rest, "serve")) {
			return true
		}
	}
	return false
}
