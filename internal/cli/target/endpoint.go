package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// capabilities are what the commands declare to servers.
const (
	questions    = `"elicitation":{"form":{},"url":{}}`
	capabilities = `{` + questions + `}`
	// A daemon also serves editors, through toolfab connect.
	daemonCapabilities = `{` + questions + `,` + mcp.AppsCapability + `}`
)

// An Endpoint is the settings with which a command connects to one server.
type Endpoint struct {
	mcp.ClientConfig
	OAuth discover.OAuth
	// Entry is the editor's entry that it comes from, or empty.
	Entry string

	// Timeout bounds one request, and StartTimeout the connection.
	Timeout, StartTimeout time.Duration

	// asGiven is the URL before /sse was added to it.
	asGiven string
	// login is what to call the server in toolfab login, if not its URL.
	login string
	// label names a program in toolfab keep-alive list, and stamp changes with its source.
	label, stamp string
}

func endpointOf(s discover.Server) Endpoint {
	return Endpoint{ClientConfig: s.ClientConfig(), OAuth: s.OAuth, Entry: s.Entry, Timeout: s.Timeout, StartTimeout: s.StartTimeout}
}

// config adds the commands' capabilities and the saved login.
func (e Endpoint) config() mcp.ClientConfig {
	c := e.ClientConfig
	c.Capabilities = json.RawMessage(capabilities)
	if e.URL != "" && !e.OAuth.Off {
		c.Transport = credential.LoginTransport(e.URL, e.Entry, e.login)
	}
	return c
}

// Presets fills in the options that only the server's configuration gives.
func (e Endpoint) Presets(o credential.LoginOptions) credential.LoginOptions {
	o.Entry = e.Entry
	if o.ClientID == "" {
		o.ClientID, o.ClientSecret = e.OAuth.ClientID, cmp.Or(o.ClientSecret, e.OAuth.ClientSecret)
	}
	if len(o.Scopes) == 0 {
		o.Scopes = e.OAuth.Scopes
	}
	o.RedirectURI, o.MetadataURL = cmp.Or(o.RedirectURI, e.OAuth.RedirectURI), e.OAuth.MetadataURL
	return o
}

// Refusal learns how the server refuses a client with no login. It is nil for a
// server that lists its tools to anyone.
func (e Endpoint) Refusal(ctx context.Context) (*credential.SignInError, error) {
	config := e.config()
	config.Header = e.Header.Clone()
	config.Header.Del("Authorization")
	config.Transport = credential.Anonymous
	err := within(ctx, e.StartTimeout, func(ctx context.Context, _ *clock) error {
		c, err := mcp.Connect(ctx, config)
		if err == nil {
			defer c.Close()
			_, err = c.Tools(ctx)
		}
		return err
	})
	if refusal, ok := errors.AsType[*credential.SignInError](err); ok {
		return refusal, nil
	}
	return nil, err
}
