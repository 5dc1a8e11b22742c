// Package credential turns a service's auth key into an integration, and gives a
// service the credentials that a gateway lends it for each user.
// It also signs the command line in to MCP servers, and stores those logins.
package credential

import (
	"context"
	"encoding/json"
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
	if c.Secret == "" || c.Type == inventory.OAuth {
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
	case c.Prefix == BearerPrefix && strings.EqualFold(c.Header, "Authorization"):
		return bearer{app.APIKey{Key: secret}}
	}
	return app.APIKey{Key: secret, Header: c.Header, Prefix: c.Prefix, Query: c.Query}
}

// BearerPrefix comes before a bearer token in the Authorization header.
const BearerPrefix = "Bearer "

// A bearer is an API key that is a bearer token, and may be stored with its prefix.
type bearer struct{ app.APIKey }

func (b bearer) Authorize(req *http.Request) error {
	err := b.APIKey.Authorize(req)
	if key := strings.TrimPrefix(req.Header.Get("Authorization"), BearerPrefix); strings.HasPrefix(strings.ToLower(key), "bearer ") {
		req.Header.Set("Authorization", key)
	}
	return err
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
		return integrations[0]
	}
	all := app.IntegrationFunc(func(req *http.Request) error {
		for _, i := range integrations {
			if err := i.Authorize(req); err != nil {
				return err
			}
		}
		return nil
	})
	for _, i := range slices.Backward(integrations) { // of two tokens, the later is the one sent
		if token, ok := i.(*app.ClientCredentials); ok {
			return renewing{token, all}
		}
	}
	return all
}

// A renewing integration sends several credentials. It embeds the one that is a
// token, so that an [app.API] renews that after a 401.
type renewing struct {
	*app.ClientCredentials
	all app.Integration
}

func (r renewing) Authorize(req *http.Request) error { return r.all.Authorize(req) }

// For returns a context in which integrations find the caller's own secret.
func For(ctx context.Context, caller service.Caller) context.Context {
	return tool.WithCaller(ctx, tool.Caller{User: caller.User, Groups: caller.Groups})
}

// Transport wraps the transport of a connection to an MCP server. It repeats a
// request only after a 401, which means that it did not run. It notes the
// credential in the secret.Sent of the request's context. Loan gives the latest
// of the connection's user, and is nil for a connection that all share.
func Transport(integration app.Integration, loan func() *service.Loan) func(http.RoundTripper) http.RoundTripper {
	if integration == nil {
		return nil
	}
	return func(next http.RoundTripper) http.RoundTripper {
		api := &app.API{Integration: integration, Retries: -1, Client: &http.Client{Transport: next}}
		return &transport{api, loan}
	}
}

type transport struct {
	api  *app.API
	loan func() *service.Loan
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.loan == nil {
		return t.api.HTTPClient().Transport.RoundTrip(req)
	}
	loan := t.loan()
	resp, err := t.api.HTTPClient().Transport.RoundTrip(req.WithContext(For(loan.In(req.Context()), service.Caller{User: loan.User})))
	if err == nil && resp.StatusCode == http.StatusUnauthorized && loan.Grant != "" && opensCall(req) {
		resp.Body.Close()
		return nil, tokenRefusal{}
	}
	return resp, err
}

// opensCall reports whether nothing has run if a request is refused. It has, by
// the time of an answer to a question or a request about a task.
func opensCall(req *http.Request) bool {
	if req.GetBody == nil {
		return req.Header.Get("Last-Event-Id") == ""
	}
	body, err := req.GetBody()
	if err != nil {
		return false
	}
	defer body.Close()
	var message struct{ Method string }
	return json.NewDecoder(body).Decode(&message) == nil && message.Method != "" && !strings.HasPrefix(message.Method, "tasks/")
}

// ErrTokenRefused asks the gateway for a new token.
var ErrTokenRefused = service.Errorf(service.CodeTokenRefused, "the server refused the user's token (401)")

// A tokenRefusal is [ErrTokenRefused] as the MCP client knows a failed sign-in.
type tokenRefusal struct{}

func (tokenRefusal) Error() string     { return ErrTokenRefused.Message }
func (tokenRefusal) Unwrap() error     { return ErrTokenRefused }
func (tokenRefusal) NeedsSignIn() bool { return true }
