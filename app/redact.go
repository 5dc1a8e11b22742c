package app

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/secret"
)

const redacted = "[REDACTED]"

// secrets are what one call has sent that must not come back. Nil collects nothing.
//
// An error loses whatever might be a credential. Data must stay right, so a
// successful response loses only what is known to be one: a fixed header may
// as well hold a version, which is a date like any other.
type secrets struct {
	mu              sync.Mutex // a token request may outlive its call
	possible, known []string
}

type secretsKey struct{}

// in returns a context in which [Secret.Get] notes what it gives out.
func (s *secrets) in(ctx context.Context) context.Context {
	if s == nil {
		return ctx
	}
	return context.WithValue(ctx, secretsKey{}, s)
}

func noteSecret(ctx context.Context, value string) {
	if s, ok := ctx.Value(secretsKey{}).(*secrets); ok {
		s.add(true, strings.TrimSpace(value))
	}
}

func (s *secrets) add(known bool, values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.possible = append(s.possible, values...)
	if known {
		s.known = append(s.known, values...)
	}
}

// learnFixed notes the credentials among an API's own headers and query.
func (s *secrets) learnFixed(a *API) {
	s.add(false, secret.QuerySecrets(a.BaseURL)...)
	if base, err := url.Parse(a.BaseURL); err == nil {
		for name, values := range base.Query() {
			if name == "key" || secret.IsSecretName(name) {
				s.add(true, values...)
			}
		}
	}
	for name, values := range a.Header {
		if secret.IsSecretName(name) {
			s.add(true, secret.WithParts(values...)...)
		}
	}
}

// learn notes what signing added to a request, and its standard credentials.
func (s *secrets) learn(plain, signed *http.Request) {
	if s == nil {
		return
	}
	for name, values := range signed.Header {
		added := !slices.Equal(values, plain.Header[name]) && !harmless(name)
		if added || name == "Authorization" || name == "Cookie" {
			s.add(name != "Cookie" && secret.IsSecretName(name), secret.WithParts(values...)...)
		}
	}
	if signed.URL.RawQuery != plain.URL.RawQuery {
		before := plain.URL.Query()
		for name, values := range signed.URL.Query() {
			if !slices.Equal(values, before[name]) {
				s.add(secret.IsSecretName(name), values...)
			}
		}
	}
	if username, password, ok := signed.BasicAuth(); ok {
		if len(password) <= 1 {
			password = username // some APIs take a key as the username, and X or nothing after it
		}
		plainWord := !strings.ContainsFunc(password, func(r rune) bool { return !unicode.IsLower(r) })
		s.add(!plainWord, password)
	}
}

// inErrors removes whatever an error must not hold.
func (s *secrets) inErrors() secret.Scrubber {
	s.mu.Lock()
	defer s.mu.Unlock()
	return secret.NewScrubber(redacted, secret.ShortestCredential, s.possible...)
}

// inData removes the known secrets that are too long to be in a response by chance.
func (s *secrets) inData() secret.Scrubber {
	const shortest, shortestNumber = 8, 16
	s.mu.Lock()
	defer s.mu.Unlock()
	return secret.NewScrubber(redacted, shortest, slices.DeleteFunc(slices.Clone(s.known), func(value string) bool {
		return len(value) < shortestNumber && strings.Trim(value, "0123456789") == ""
	})...)
}

// redact removes the secrets from the text of an error.
func (s *secrets) redact(text string) string { return s.inErrors().Text(text) }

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
