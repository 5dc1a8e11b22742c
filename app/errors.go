package app

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// ErrTooLarge means that a response was longer than [API.MaxResponse].
var ErrTooLarge = errors.New("the response is too large")

// A StatusError is a response with a status outside 200 to 299. Wherever the
// server repeated the credential, it has [REDACTED].
type StatusError struct {
	// Request is the method and the URL, without its query.
	Request    string
	StatusCode int
	Header     http.Header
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
