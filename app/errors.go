package app

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/rawjson"
)

// ErrTooLarge means that a response was longer than [API.MaxResponse].
var ErrTooLarge = errors.New("the response is too large")

// A StatusError is a response with a status outside 200 to 299. Wherever the
// server repeated the credential, it has [REDACTED].
type StatusError struct {
	// Request is the method and the URL, without its query.
	Request    string
	StatusCode int
	Body       string
	// RetryAfter is how long the server asked to be left alone, or zero.
	RetryAfter time.Duration
}

// Error gives the status and the start of the body.
func (e *StatusError) Error() string {
	const shown = 2000
	text := strings.TrimSpace(fmt.Sprintf("%s: %d %s", e.Request, e.StatusCode, http.StatusText(e.StatusCode)))
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(" (retry after %s)", e.RetryAfter.Round(time.Second))
	}
	body := strings.TrimSpace(e.Body)
	if len(body) > shown {
		body = body[:shown] + "…"
	}
	if body != "" {
		text += ": " + strings.ToValidUTF8(body, "")
	}
	return text
}

type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

func describe(req *http.Request) string {
	return fmt.Sprintf("%s %s://%s%s", cmp.Or(req.Method, http.MethodGet), req.URL.Scheme, req.URL.Host, req.URL.EscapedPath())
}

// secrets are the credentials that one call has sent. Nil collects nothing.
type secrets []string

// learn notes what signing added to a request, and its standard credentials.
func (s *secrets) learn(plain, signed *http.Request) {
	if s == nil {
		return
	}
	for name, values := range signed.Header {
		added := !slices.Equal(values, plain.Header[name]) && !harmless(name)
		if added || name == "Authorization" || name == "Cookie" {
			s.add(values...)
		}
	}
	if signed.URL.RawQuery != plain.URL.RawQuery {
		before := plain.URL.Query()
		for name, values := range signed.URL.Query() {
			if !slices.Equal(values, before[name]) {
				s.add(values...)
			}
		}
	}
	if username, password, ok := signed.BasicAuth(); ok {
		s.add(cmp.Or(password, username)) // some APIs take a key as the username
	}
}

func (s *secrets) add(values ...string) {
	for _, value := range values {
		*s = append(*s, value)
		// A server may repeat only what follows "Bearer " or "session=".
		for part := range strings.SplitSeq(value, "; ") {
			if i := strings.IndexAny(part, " ="); i >= 0 {
				*s = append(*s, part[i+1:])
			}
		}
	}
}

// redact removes the secrets from text, as sent and as a URL or JSON has them.
func (s *secrets) redact(text string) string {
	const shortest = 4 // anything shorter is in every text, and guards nothing
	var forms []string
	for _, secret := range *s {
		if len(secret) >= shortest {
			quoted, html := string(rawjson.Quote(secret)), strings.NewReplacer("&", `\u0026`, "<", `\u003c`, ">", `\u003e`)
			quoted = quoted[1 : len(quoted)-1]
			forms = append(forms, secret, url.QueryEscape(secret), url.PathEscape(secret),
				quoted, html.Replace(quoted), strings.ReplaceAll(quoted, "/", `\/`))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "[REDACTED]")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// harmless reports whether a header is known to hold no credential.
func harmless(name string) bool {
	return slices.Contains([]string{"Accept", "Accept-Encoding", "Accept-Language", "Content-Type", "Range", "Traceparent", "User-Agent"}, name)
}
