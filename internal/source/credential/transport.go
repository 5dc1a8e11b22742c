package credential

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/toolfab/toolfab/app"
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
	defer resp.Body.Close()
	const longestError = 1 << 20
	body, err := io.ReadAll(io.LimitReader(resp.Body, longestError))
	if err != nil {
		return nil, err
	}
	text := t.redact(req, string(body))
	resp.Body, resp.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	return resp, nil
}

// redact hides the credential in a refusal, which errors and logs will quote.
func (t *transport) redact(req *http.Request, text string) string {
	probe := req.Clone(req.Context())
	probe.Header, probe.URL.RawQuery = http.Header{}, ""
	_ = t.api.Integration.Authorize(probe) // if it fails now, there is nothing to learn
	_, password, _ := probe.BasicAuth()
	sent := []string{password}
	for _, values := range probe.Header {
		sent = append(sent, values[0][strings.IndexAny(values[0], " =")+1:], values[0])
	}
	for _, values := range probe.URL.Query() {
		_, escaped, _ := strings.Cut(probe.URL.RawQuery, "=")
		sent = append(sent, values[0], escaped)
	}
	const shortest = 4 // anything shorter is in every text
	for _, secret := range sent {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
