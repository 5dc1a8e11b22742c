package discover

import (
	"strings"
	"time"
)

// A Transport is a way to reach a server.
type Transport string

// The transports. A client tries [SSE] when a server refuses [HTTP].
const (
	Stdio Transport = "stdio"
	HTTP  Transport = "http"
	SSE   Transport = "sse"
)

// A Server says how to start or reach an MCP server.
type Server struct {
	Transport Transport

	Command string
	Args    []string
	// Env holds what to add to the base environment.
	Env map[string]string
	// Cwd is empty for the caller's working folder.
	Cwd string

	URL     string
	Headers map[string]string
	OAuth   OAuth

	// Timeout bounds one call, and StartTimeout the start. Zero is unset.
	Timeout, StartTimeout time.Duration
}

// OAuth holds what a configuration presets for signing in.
type OAuth struct {
	Off                    bool
	ClientID, ClientSecret string
	Scopes                 []string
	RedirectURI            string
}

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
	workspace string
	inputs    *node
	envFile   string
	// passed names the variables that go to the program as they are, and
	// headerVars those that fill headers.
	passed     []string
	headerVars map[string]string
	bearerVar  string
	helper     bool
}

// QualifiedName is source:name.
func (e Entry) QualifiedName() string { return e.Source + ":" + e.Name }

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

// TransportOf guesses the transport of a URL: SSE if a path segment says so.
func TransportOf(address string) Transport {
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	address, _, _ = strings.Cut(address, "?")
	address, _, _ = strings.Cut(address, "#")
	if strings.Contains(address+"/", "/sse/") {
		return SSE
	}
	return HTTP
}

// Bearer makes an Authorization value from a token, with or without "Bearer ".
func Bearer(token string) string {
	token = strings.TrimSpace(token)
	if scheme, rest, ok := strings.Cut(token, " "); ok && strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(rest)
	}
	return "Bearer " + token
}
