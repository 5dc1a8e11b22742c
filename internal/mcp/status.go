package mcp

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A StatusError is an HTTP response that carries no JSON-RPC answer.
type StatusError struct {
	Code   int
	URL    string
	Detail string
	// RetryAfter is how long a busy server asked to be left alone, if it did.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.URL, e.Code, http.StatusText(e.Code))
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprintf("; try again in %v", e.RetryAfter)
	}
	return text
}

// NeedsSignIn reports whether an error means that the server wants other
// credentials. The errors of a sign-in wrapper say so with a method of this name.
func NeedsSignIn(err error) bool {
	var refusal interface{ NeedsSignIn() bool }
	return errors.As(err, &refusal) && refusal.NeedsSignIn()
}

// NeedsSignIn reports whether the server wants other credentials.
func (e *StatusError) NeedsSignIn() bool {
	return e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden
}

// unknownSession also knows the 400 that servers made from the TypeScript SDK's
// examples send in place of 404.
func (e *StatusError) unknownSession() bool {
	return e.Code == http.StatusNotFound || (e.Code == http.StatusBadRequest && strings.Contains(strings.ToLower(e.Detail), "session id"))
}

// Busy reports whether the server has refused for now, and would any other request.
func (e *StatusError) Busy() bool {
	return e.Code == http.StatusTooManyRequests || e.RetryAfter > 0
}

// lasting reports whether an error will come again if the request does.
func lasting(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Code < http.StatusBadGateway && e.Code != http.StatusConflict && !e.Busy()
}

func (e *StatusError) maybeSSE() bool {
	return e.Code == http.StatusBadRequest || e.Code == http.StatusNotFound || e.Code == http.StatusMethodNotAllowed
}

func (e *endpoint) statusError(resp *http.Response, body []byte) *StatusError {
	detail := strings.Join(strings.Fields(excerpt(string(body[:min(len(body), 1024)]))), " ")
	if strings.HasPrefix(detail, "<") {
		detail = "a web page, not MCP; check the URL's path"
	}
	wait, _ := retryAfter(resp)
	return &StatusError{Code: resp.StatusCode, URL: shown(e.url), Detail: detail, RetryAfter: wait}
}

func retryAfter(resp *http.Response) (wait time.Duration, asked bool) {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0, false
	}
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(value)
	return max(time.Until(at), 0).Round(time.Second), err == nil
}

// excerpt shortens what a server wrote. It cuts between words, since part of a
// secret would no longer be recognised and masked.
func excerpt(text string) string {
	const most = 300
	if len(text) <= most {
		return text
	}
	return text[:strings.LastIndexAny(text[:most], " \t\n\"<>")+1] + "…"
}
