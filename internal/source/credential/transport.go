package credential

import (
	"context"
	"errors"
	"net/http"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// For returns a context in which integrations find the caller's own secret.
func For(ctx context.Context, caller service.Caller) context.Context {
	return tool.WithCaller(ctx, tool.Caller{User: caller.User, Groups: caller.Groups})
}

// Transport wraps the transport of one caller's connection to an MCP server.
// It repeats a request only after a 401, which means that it did not run.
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
	if err != nil || resp.StatusCode < http.StatusBadRequest {
		return resp, err
	}
	return t.scrubber(req).Refusal(resp)
}

// scrubber hides the credential that a request was signed with.
func (t *transport) scrubber(req *http.Request) secret.Scrubber {
	probe := req.Clone(req.Context())
	probe.Header, probe.URL.RawQuery = http.Header{}, ""
	_ = t.api.Integration.Authorize(probe) // if it fails now, there is nothing to learn
	_, password, _ := probe.BasicAuth()
	sent := []string{password}
	for _, values := range probe.Header {
		sent = append(sent, secret.WithParts(values...)...)
	}
	for _, values := range probe.URL.Query() {
		sent = append(sent, values...)
	}
	return secret.NewScrubber(secret.Hidden, secret.ShortestCredential, sent...)
}
