// Package credential turns a service's auth key into an integration, and stores
// the secrets that belong to single users.
// It also signs the command line in to MCP servers, and stores those logins.
package credential

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// Shared is the integration for requests that no caller is behind, such as
// listing tools. It never uses a user's secret, and is nil if there is no other.
func Shared(c inventory.Credential) app.Integration {
	if c.Secret == "" {
		return nil
	}
	return integration(c, app.Secret{Name: "in auth", Value: c.Secret})
}

func integration(c inventory.Credential, secret app.Secret) app.Integration {
	switch {
	case c.Type == inventory.Basic:
		return app.Basic{Username: c.Username, Password: secret}
	case c.Type == inventory.ClientCredentials:
		params := url.Values{}
		for name, value := range c.Params {
			params.Set(name, value)
		}
		return &app.ClientCredentials{TokenURL: c.TokenURL, ClientID: c.ClientID, ClientSecret: secret, Scopes: c.Scopes, Params: params}
	case c.Cookie != "":
		return cookie{c.Cookie, secret}
	}
	return app.APIKey{Key: secret, Header: c.Header, Prefix: c.Prefix, Query: c.Query}
}

// A cookie is an API key that travels in the Cookie header.
type cookie struct {
	name string
	key  app.Secret
}

func (c cookie) Authorize(req *http.Request) error {
	key, err := c.key.Get(req.Context())
	if err == nil {
		SetCookie(req.Header, c.name, strings.TrimSpace(key))
	}
	return err
}

// SetCookie replaces one cookie of a request, and leaves the others.
func SetCookie(header http.Header, name, value string) {
	others := slices.DeleteFunc(strings.Split(header.Get("Cookie"), "; "), func(pair string) bool {
		return pair == "" || strings.HasPrefix(pair, name+"=")
	})
	header.Set("Cookie", strings.Join(append(others, name+"="+value), "; "))
}

// All signs a request with each integration. It is nil if there is none.
func All(integrations ...app.Integration) app.Integration {
	integrations = slices.DeleteFunc(integrations, func(i app.Integration) bool { return i == nil })
	switch len(integrations) {
	case 0:
		return nil
	case 1:
		return integrations[0] // unwrapped, it can also renew a refused token
	}
	return app.IntegrationFunc(func(req *http.Request) error {
		for _, i := range integrations {
			if err := i.Authorize(req); err != nil {
				return err
			}
		}
		return nil
	})
}

// For returns a context in which integrations find the caller's own secret.
func For(ctx context.Context, caller service.Caller) context.Context {
	return tool.WithCaller(ctx, tool.Caller{User: caller.User, Groups: caller.Groups})
}

// Transport wraps the transport of one caller's connection to an MCP server.
// It repeats a request only after a 401, which means that it did not run. It
// notes the credential in the secret.Sent of the request's context.
func Transport(integration app.Integration, caller service.Caller) func(http.RoundTripper) http.RoundTripper {
	if integration == nil {
		return nil
	}
	return func(next http.RoundTripper) http.RoundTripper {
		api := &app.API{Integration: integration, Retries: -1, Client: &http.Client{Transport: next}}
		return &transport{api, caller}
	}
}

type transport struct {
	api    *app.API
	caller service.Caller
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.WithContext(For(req.Context(), t.caller))
	resp, err := t.api.HTTPClient().Transport.RoundTrip(req)
	if missing, ok := errors.AsType[*app.MissingCredentialError](err); ok {
		return nil, service.Errorf(service.CodeUnavailable, "%v", missing)
	}
	return resp, err
}
