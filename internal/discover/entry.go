package discover

import (
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/mask"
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

// Summary is the transport, then the command line or the URL as written, less
// any user and password in it.
func (e Entry) Summary() string {
	s := e.Written
	if s.Transport == Stdio {
		return "stdio: " + strings.Join(append([]string{s.Command}, s.Args...), " ")
	}
	return string(s.Transport) + ": " + withoutUser(s.URL)
}

// withoutUser works on the text, since an address with variables does not parse.
// A token may stand in the user's place.
func withoutUser(address string) string {
	start := 0
	if i := strings.Index(address, "://"); i >= 0 {
		start = i + len("://")
	}
	host := address[start : start+strings.IndexAny(address[start:]+"/", "/?#")]
	if i := strings.LastIndexByte(host, '@'); i >= 0 {
		return address[:start] + mask.Hidden + address[start+i:]
	}
	return address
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
