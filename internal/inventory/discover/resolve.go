package discover

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// Resolve expands the entry's variables as its editor would, and reads its
// envFile. The warnings name variables that are unset but tolerated.
func (e Entry) Resolve() (s Server, warnings []string, err error) {
	return e.expander().resolve()
}

func (e Entry) expander() *expander {
	return &expander{Entry: &e, syntax: e.from.syntax, lookup: e.env.Lookup, answers: map[string]string{}}
}

func (x *expander) resolve() (s Server, warnings []string, err error) {
	e := x.Entry
	s = e.Written
	s.Env = x.environment()
	if s.Transport == Stdio {
		x.program(&s)
	} else {
		x.remote(&s)
		s.Entry = e.identity()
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
		x.syntax = x.syntax&^refuseUnset | leaveUnset
	}
	s.Args = slices.Clone(s.Args)
	for i, arg := range s.Args {
		s.Args[i] = x.expand(arg)
	}
}

func (x *expander) remote(s *Server) {
	s.URL, s.Headers, s.Env = x.expand(s.URL), x.table(s.Headers), nil
	s.OAuth.ClientID, s.OAuth.ClientSecret = x.expand(s.OAuth.ClientID), x.expand(s.OAuth.ClientSecret)
	s.OAuth.RedirectURI, s.OAuth.MetadataURL = x.expand(s.OAuth.RedirectURI), x.expand(s.OAuth.MetadataURL)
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

// A syntax is the set of variable forms that a source has, and what it does
// with an unset one: by default, warn and leave nothing in its place.
type syntax uint

const (
	braced      syntax = 1 << iota // ${V} and ${V:-default}
	bare                           // $V
	percent                        // %V%, on Windows
	envColon                       // ${env:V}
	fileColon                      // ${file:path}
	editor                         // ${workspaceFolder}, ${input:id} and the like
	noDollar                       // {env:V} and {file:path}
	ownEnv                         // values come from the entry's own environment
	leaveUnset                     // an unset variable stays as written
	refuseUnset                    // an unset variable is an error
)

// maxInserted bounds a file that a variable or envFile brings in.
const maxInserted = 1 << 20

// An expander fills in one entry's variables, and records the first fault.
type expander struct {
	*Entry
	syntax  syntax
	lookup  func(string) (string, bool)
	answers map[string]string
	// inserted has what came from files, and usesWorkspace is set by a variable for the project's folder.
	inserted      []string
	usesWorkspace bool
	warnings      []string
	err           error
}

func (x *expander) can(form syntax) bool { return x.syntax&form != 0 }

// expand makes one pass, so that no value is searched for variables in turn.
func (x *expander) expand(text string) string {
	var out strings.Builder
	for {
		i := strings.IndexAny(text, "${%")
		if i < 0 {
			return out.String() + text
		}
		value, size := x.reference(text[i:])
		if size == 0 {
			value, size = text[i:i+1], 1
		}
		out.WriteString(text[:i])
		out.WriteString(value)
		text = text[i+size:]
	}
}

// maxReference bounds the search for a closing brace.
const maxReference = 4096

// reference reads the variable that starts a text. Size is 0 if none does.
func (x *expander) reference(text string) (value string, size int) {
	text = text[:min(len(text), maxReference)]
	end := strings.IndexByte(text, '}') + 1
	switch name := leadingName(text[1:]); {
	case end > 0 && strings.HasPrefix(text, "${file:") && x.env.File != nil:
		value, err := x.env.File(text[len("${file:") : end-1])
		x.err = cmp.Or(x.err, err)
		return value, end
	case end > 0 && strings.HasPrefix(text, "${") && !x.can(noDollar):
		if value, ok := x.named(text[2:end-1], text[:end]); ok {
			return value, end
		}
	case end > 0 && text[0] == '{' && x.can(noDollar):
		if value, ok := x.named(text[1:end-1], text[:end]); ok {
			return value, end
		}
	case name == "":
	case text[0] == '$' && x.can(bare):
		// Unlike the other forms this one turns up by chance, so it never warns.
		if value, ok := x.lookup(name); ok {
			return value, 1 + len(name)
		}
	case x.can(percent) && x.env.OS == "windows" && strings.HasPrefix(text, "%"+name+"%"):
		if value, ok := x.lookup(name); ok {
			return value, 2 + len(name)
		}
	}
	return "", 0
}

func leadingName(text string) string {
	for i, r := range text {
		if r != '_' && (r > unicode.MaxASCII || !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r))) {
			return text[:i]
		}
	}
	return text
}

// named gives the value of what stands between braces.
func (x *expander) named(inner, written string) (string, bool) {
	kind, rest, _ := strings.Cut(inner, ":")
	switch {
	case kind == "env" && rest != "" && x.can(envColon|noDollar):
		return x.variable(rest, written), true
	case kind == "file" && rest != "" && x.can(fileColon|noDollar):
		text, err := textfile.Read(x.path(rest, filepath.Dir(x.Path)), maxInserted)
		x.err = cmp.Or(x.err, err)
		x.inserted = append(x.inserted, strings.TrimSpace(string(text)))
		return strings.TrimSpace(string(text)), true
	case kind == "input" && rest != "" && x.can(editor):
		return x.input(rest), true
	}
	if value, ok := x.predefined(inner); ok && x.can(editor) {
		x.usesWorkspace = x.usesWorkspace || inner == "cwd" || strings.HasPrefix(inner, "workspace")
		return value, true
	}
	if name, _, _ := strings.Cut(inner, ":-"); name != "" && name == leadingName(name) && x.can(braced) {
		return x.variable(inner, written), true
	}
	return "", false
}

func (x *expander) predefined(name string) (string, bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd":
		return x.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(x.workspace), true
	case "userHome":
		return x.env.Home, true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	}
	return "", false
}

func (x *expander) variable(inner, written string) string {
	name, fallback, hasFallback := strings.Cut(inner, ":-")
	value, set := x.lookup(name)
	switch {
	case hasFallback && value == "":
		return fallback
	case set:
		return value
	case x.can(refuseUnset):
		x.err = cmp.Or(x.err, fmt.Errorf("the variable %s is not set: export it, or write ${%[1]s:-default}", name))
		return ""
	}
	x.warn("the variable " + name + " is not set")
	if x.can(leaveUnset) {
		return written
	}
	return ""
}

func (x *expander) warn(text string) {
	text = fmt.Sprintf("server %q: %s", x.Name, text)
	if !slices.Contains(x.warnings, text) {
		x.warnings = append(x.warnings, text)
	}
}

// input finds the answer that VS Code would have asked for and stored privately.
func (x *expander) input(id string) string {
	if answer, ok := x.answers[id]; ok {
		return answer
	}
	variable := "TOOLFAB_INPUT_" + strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToUpper(r)
		}
		return '_'
	}, id)
	var declared *node
	for _, n := range x.inputs.elements() {
		if n.field("id").text() == id {
			declared = n
		}
	}
	answer, ok := x.env.Lookup(variable)
	switch fallback := declared.field("default"); {
	case ok:
	case x.env.Ask != nil && x.err == nil:
		answer, x.err = x.env.Ask(cmp.Or(declared.field("description").text(), id), declared.field("password").is(true))
		answer = cmp.Or(answer, fallback.text())
	case fallback != nil:
		answer = fallback.text()
	default:
		x.err = cmp.Or(x.err, fmt.Errorf("it needs the input %q: set %s, or run in a terminal", id, variable))
	}
	x.answers[id] = answer
	return answer
}

// path makes a path absolute, from the home folder for ~ and else from base.
func (x *expander) path(path, base string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(x.env.Home, path[1:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
