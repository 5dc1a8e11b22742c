package discover

import (
	"path/filepath"
	"strings"
)

// An Entry is one server in one file.
type Entry struct {
	Name, Source string
	// Path is its file, and Line its place there, or 0 if that is unknown.
	Path string
	Line int
	// Written has its variables as they stand in the file: see [Entry.Resolve].
	Written Server

	env       Env
	from      source
	key       []string // of its table in the file
	scope     scope
	workspace string
	inputs    *node
	envFile   string
	// passed names the variables that go to the program as they are, and
	// headerVars those that fill headers.
	passed     []string
	headerVars map[string]string
	bearerVar  string
	helper     bool
	// restriction is a field by which the editor limits the server.
	restriction string
	// layered means that it was merged from several places.
	layered bool
}

// QualifiedName is source:name.
func (e Entry) QualifiedName() string { return e.Source + ":" + e.Name }

// identity is the same however the entry was found. In a file that has a table
// for each project, it names the project too.
func (e Entry) identity() string {
	path, _ := filepath.Abs(e.Path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if len(e.key) > 1 {
		path += "#" + strings.Join(e.key, "#")
	}
	return path + "#" + e.Name
}

// Summary is the transport, then the command line or the URL. It is as written,
// which is what FastMCP gives scripts, less any user and password in the URL.
func (e Entry) Summary() string {
	return e.summary(func(words ...string) string { return strings.Join(words, " ") })
}

// MaskedSummary is [Entry.Summary] for people: see [Masked].
func (e Entry) MaskedSummary() string { return e.summary(Masked) }

func (e Entry) summary(join func(...string) string) string {
	s := e.Written
	if s.Transport == Stdio {
		return "stdio: " + join(append([]string{s.Command}, s.Args...)...)
	}
	return string(s.Transport) + ": " + join(withoutUser(s.URL))
}
