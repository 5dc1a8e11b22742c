package app

import (
	"net/http"
	"slices"

	"github.com/toolfab/toolfab/internal/base/secret"
)

// newSent returns the set for what one call sends that must not come back. It
// starts with the credentials among the API's own headers and query.
func (a *API) newSent() *secret.Sent {
	sent := secret.NewSent("[REDACTED]")
	sent.AddURL(a.BaseURL)
	for name, values := range a.Header {
		if secret.IsSecretName(name) {
			sent.Add(true, secret.WithParts(values...)...)
		}
	}
	return sent
}

// noteSigning notes what signing added to a request, and its standard credentials.
func noteSigning(plain, signed *http.Request) {
	sent := secret.SentIn(plain.Context())
	if sent == nil {
		return
	}
	for name, values := range signed.Header {
		added := !slices.Equal(values, plain.Header[name]) && !harmless(name)
		if added || name == "Authorization" || name == "Cookie" {
			sent.Add(name != "Cookie" && secret.IsSecretName(name), secret.WithParts(values...)...)
		}
	}
	if signed.URL.RawQuery != plain.URL.RawQuery {
		before := plain.URL.Query()
		for name, values := range signed.URL.Query() {
			if !slices.Equal(values, before[name]) {
				sent.Add(secret.IsSecretName(name), values...)
			}
		}
	}
	if username, password, ok := signed.BasicAuth(); ok {
		if len(password) <= 1 {
			password = username // some APIs take a key as the username, and X or nothing after it
		}
		sent.AddPassword(password)
	}
}

// scrub removes secrets from a response's body and headers.
func scrub(s secret.Scrubber, resp *Response) {
	resp.Body = s.Bytes(resp.Body)
	for _, values := range resp.Header {
		for i, value := range values {
			values[i] = s.Text(value)
		}
	}
}

// harmless reports whether a header is known to hold no credential.
func harmless(name string) bool {
	return slices.Contains([]string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Range", "Traceparent", "User-Agent"}, name)
}
