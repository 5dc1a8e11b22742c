package discover

import (
	"net/http"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/mcp"
)

// A Transport is a way to reach a server.
type Transport string

// The transports. A client tries [SSE] when a server refuses [HTTP].
const (
	Stdio Transport = "stdio"
	HTTP  Transport = "http"
	SSE   Transport = "sse"
)

// A Server says how to start or reach an MCP server. Editors' files, the
// inventory and a URL on the command line are all read into one.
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

	// Entry tells the editor's entry from others with its URL, for a login of its own.
	Entry string
}

// ClientConfig returns the settings with which to connect, less the sign-in.
// A program gets only the base environment, the network's settings and Env.
func (s Server) ClientConfig() mcp.ClientConfig {
	config := mcp.ClientConfig{URL: s.URL, SSE: s.Transport == SSE, Header: http.Header{}}
	if s.Transport == Stdio {
		config.Command = &proc.Command{Path: s.Command, Args: s.Args, Env: append(proc.NetworkEnv(s.Env), proc.Env(s.Env)...), Dir: s.Cwd}
	}
	for name, value := range s.Headers {
		config.Header.Set(name, value)
	}
	return config
}

// OAuth holds what a configuration presets for signing in.
type OAuth struct {
	Off                    bool
	ClientID, ClientSecret string
	Scopes                 []string
	RedirectURI            string
	// MetadataURL names the issuer, for a server that does not.
	MetadataURL string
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
