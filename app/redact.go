package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
)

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
	if s.possible = append(s.possible, values...); known {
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
			s.add(true, withParts(values)...)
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
			s.add(name != "Cookie" && secret.IsSecretName(name), withParts(values)...)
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

// withParts adds what follows "Bearer " or "session=", which a server may repeat alone.
func withParts(values []string) []string {
	all := slices.Clone(values)
	for _, value := range values {
		for part := range strings.SplitSeq(value, "; ") {
			if i := strings.IndexAny(part, " ="); i >= 0 {
				all = append(all, part[i+1:])
			}
		}
	}
	return all
}

// inErrors lists the texts that an error must not hold.
func (s *secrets) inErrors() []string {
	const shortest = 4 // anything shorter is in every text, and guards nothing
	s.mu.Lock()
	defer s.mu.Unlock()
	return spellings(s.possible, func(secret string) bool { return len(secret) >= shortest })
}

// inData lists the known secrets that are too long to be in a response by chance.
func (s *secrets) inData() []string {
	const shortest, shortestNumber = 8, 16
	s.mu.Lock()
	defer s.mu.Unlock()
	return spellings(s.known, func(secret string) bool {
		return len(secret) >= shortestNumber || len(secret) >= shortest && strings.Trim(secret, "0123456789") != ""
	})
}

// redact removes the secrets from the text of an error.
func (s *secrets) redact(text string) string { return replace(s.inErrors(), text) }

// hide removes texts from a response. It copies no body that has none of them.
func hide(forms []string, resp *Response) {
	if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(resp.Body, []byte(form)) }) {
		resp.Body = []byte(replace(forms, string(resp.Body)))
	}
	for _, values := range resp.Header {
		for i, value := range values {
			values[i] = replace(forms, value)
		}
	}
}

// spellings lists the chosen secrets as sent and as a URL or JSON has them, longest first.
func spellings(secrets []string, chosen func(string) bool) (forms []string) {
	for _, secret := range secrets {
		if chosen(secret) {
			quoted := string(rawjson.Quote(secret))
			quoted = quoted[1 : len(quoted)-1]
			var html bytes.Buffer
			json.HTMLEscape(&html, []byte(quoted))
			forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret), quoted, html.String(), strings.ReplaceAll(quoted, "/", `\/`))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(forms)
}

func replace(forms []string, text string) string {
	var pairs []string
	for _, form := range forms {
		if strings.Contains(text, form) {
			pairs = append(pairs, form, "[REDACTED]")
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// harmless reports whether a header is known to hold no credential.
func harmless(name string) bool {
	return slices.Contains([]string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Range", "Traceparent", "User-Agent"}, name)
}
