package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/source/oauth"
)

// capabilities are what the commands declare to servers.
const capabilities = `{"elicitation":{"form":{},"url":{}}}`

// An Endpoint is one server with its variables expanded: a Command or a URL.
type Endpoint struct {
	Command *proc.Command

	URL    string
	SSE    bool
	Header http.Header
	OAuth  discover.OAuth

	// Timeout bounds one request, and StartTimeout the connection.
	Timeout, StartTimeout time.Duration

	// asGiven is the URL before /sse was added to it.
	asGiven string
	// login is what to call the server in toolfab login, if not its URL.
	login string
	// label names a program in the list of kept ones, and stamp changes with its source.
	label, stamp string
}

func endpointOf(s discover.Server) Endpoint {
	e := Endpoint{Timeout: s.Timeout, StartTimeout: s.StartTimeout}
	if s.Transport == discover.Stdio {
		e.Command = &proc.Command{Path: s.Command, Args: s.Args, Env: proc.Env(s.Env), Dir: s.Cwd}
		return e
	}
	e.URL, e.SSE, e.OAuth, e.Header = s.URL, s.Transport == discover.SSE, s.OAuth, http.Header{}
	for name, value := range s.Headers {
		e.Header.Set(name, value)
	}
	return e
}

// Config is how to connect to the endpoint, with its stored login.
func (e Endpoint) Config() mcp.ClientConfig {
	c := mcp.ClientConfig{Command: e.Command, URL: e.URL, SSE: e.SSE, Header: e.Header, Capabilities: json.RawMessage(capabilities)}
	if e.URL != "" && !e.OAuth.Off {
		c.Transport = oauth.Transport(e.URL, e.login)
	}
	return c
}

// Presets fills in the options that only the server's configuration gives.
func (e Endpoint) Presets(o oauth.Options) oauth.Options {
	if o.ClientID == "" {
		o.ClientID, o.ClientSecret = e.OAuth.ClientID, cmp.Or(o.ClientSecret, e.OAuth.ClientSecret)
	}
	if len(o.Scopes) == 0 {
		o.Scopes = e.OAuth.Scopes
	}
	o.RedirectURI = cmp.Or(o.RedirectURI, e.OAuth.RedirectURI)
	return o
}

// Refusal learns how the server refuses a client with no login. It is nil for a
// server that lists its tools to anyone.
func (e Endpoint) Refusal(ctx context.Context) (*oauth.SignInError, error) {
	config := e.Config()
	config.Header = e.Header.Clone()
	config.Header.Del("Authorization")
	config.Transport = oauth.Anonymous
	err := within(ctx, e.StartTimeout, func(ctx context.Context, _ *clock) error {
		c, err := mcp.Connect(ctx, config)
		if err == nil {
			defer c.Close()
			_, err = c.Tools(ctx)
		}
		return err
	})
	if refusal, ok := errors.AsType[*oauth.SignInError](err); ok {
		return refusal, nil
	}
	return nil, err
}
