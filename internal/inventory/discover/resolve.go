package discover

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// Resolve expands the entry's variables as its editor would, and reads its
// envFile. The warnings name variables that are unset but tolerated.
func (e Entry) Resolve() (s Server, warnings []string, err error) {
	x := &expander{Entry: &e, syntax: e.from.syntax, lookup: e.env.Lookup, answers: map[string]string{}}
	s = e.Written
	s.Env = x.environment()
	if s.Transport == Stdio {
		x.program(&s)
	} else {
		x.remote(&s)
	}
	if x.err != nil {
		return Server{}, nil, fmt.Errorf("server %q in %s: %w", e.Name, e.Path, x.err)
	}
	return s, x.warnings, nil
}

func (x *expander) environment() map[string]string {
	env := map[string]string{}
	if x.envFile != "" {
		path := x.path(x.expand(x.envFile), x.workspace)
		text, readErr := textfile.Read(path, maxInserted)
		fromFile, err := textfile.ParseEnv(path, string(text))
		x.err = cmp.Or(x.err, readErr, err)
		maps.Copy(env, fromFile)
	}
	for _, name := range x.passed {
		if value, ok := x.env.Lookup(name); ok {
			env[name] = value
		} else if x.can(ownEnv) {
			x.warn("the secret " + name + " is in Goose's own store: export it as a variable")
		}
	}
	if x.can(ownEnv) {
		maps.Copy(env, x.Written.Env)
		x.lookup = func(name string) (string, bool) {
			value, ok := env[name]
			return value, ok
		}
	} else {
		maps.Copy(env, x.table(x.Written.Env))
	}
	return env
}

func (x *expander) table(written map[string]string) map[string]string {
	table := make(map[string]string, len(written))
	for _, name := range slices.Sorted(maps.Keys(written)) { // questions come in a fixed order
		table[name] = x.expand(written[name])
	}
	return table
}

func (x *expander) program(s *Server) {
	if x.can(ownEnv) {
		x.syntax = 0 // Goose expands only addresses and headers
	}
	if s.Cwd != "" || x.from.inWorkspace {
		s.Cwd = x.path(x.expand(s.Cwd), x.workspace)
	}
	s.Command = x.expand(s.Command)
	if len(s.Args) == 0 && strings.Contains(s.Command, " ") && !exists(x.path(s.Command, cmp.Or(s.Cwd, x.env.Dir))) {
		// Cursor lets a whole command line stand as the command.
		if words, err := SplitCommand(x.Written.Command, x.env.OS); err == nil {
			s.Command, s.Args = x.expand(words[0]), words[1:]
		}
	}
	if strings.HasPrefix(s.Command, "~/") {
		s.Command = x.path(s.Command, "")
	}
	if x.can(refuseUnset) {
		// An argument may be meant for a shell, or for a bridge that expands it.
		x.syntax = x.syntax&^refuseUnset | keepUnset
	}
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		s.Args[i] = x.expand(arg)
	}
}

func (x *expander) remote(s *Server) {
	s.URL, s.Headers, s.Env = x.expand(s.URL), x.table(s.Headers), nil
	s.OAuth.ClientID, s.OAuth.ClientSecret = x.expand(s.OAuth.ClientID), x.expand(s.OAuth.ClientSecret)
	s.OAuth.RedirectURI = x.expand(s.OAuth.RedirectURI)
	for header, name := range x.headerVars {
		if value := x.env.get(name); value != "" {
			s.Headers[header] = value
		}
	}
	if x.bearerVar != "" {
		token := x.env.get(x.bearerVar)
		if token == "" {
			x.err = cmp.Or(x.err, fmt.Errorf("the variable %s is not set: export the server's token in it", x.bearerVar))
		}
		s.Headers["Authorization"] = Bearer(token)
	}
	if x.helper {
		x.warn("headersHelper is not run: put its headers in the entry")
	}
	if !isWebURL(s.URL) {
		x.err = cmp.Or(x.err, fmt.Errorf("the url %s does not expand to an http:// or https:// address", Masked(withoutUser(x.Written.URL))))
	}
}

// SplitCommand splits a command line into one or more words as a POSIX shell
// would, expanding nothing. On Windows a backslash is an ordinary character.
func SplitCommand(line, goos string) ([]string, error) {
	const standIn = "\x00"
	if goos == "windows" {
		line = strings.ReplaceAll(line, `\`, standIn)
	}
	words, err := shellquote.Split(line)
	if err != nil {
		return nil, errors.New("it has an unclosed quote, or ends in a backslash")
	}
	if len(words) == 0 {
		return nil, errors.New("it is empty")
	}
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], standIn, `\`)
	}
	return words, nil
}
