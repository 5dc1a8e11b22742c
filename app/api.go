// Package app holds what a tool needs to call a web API: an HTTP client
// ([API]), a GraphQL client ([GraphQL]), ways to sign in ([Integration]) and
// places for secrets ([Store]). Embed a client in a type that implements
// [tool.App].
package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	defaultTimeout     = 30 * time.Second
	defaultRetries     = 2
	defaultMaxResponse = 64 << 20
)

// An API is a client of one HTTP API. It is safe for concurrent use as long as
// its fields do not change.
//
// Get, Post, Put, Patch and Delete take a path below BaseURL, in which {name}
// stands for a [Param]. They decode a JSON response into out. If out is a
// *string, a *[]byte or a [*Response] it gets the response as it came, and if
// it is nil nothing does. A status outside 200 to 299 is a [*StatusError].
type API struct {
	BaseURL string
	// Integration, if any, signs each request.
	Integration Integration
	// Header is added to each request that does not have those names. Like
	// the credential it goes only to BaseURL's origin, or with no BaseURL to
	// the origin that a request starts at: never to another by a redirect.
	Header http.Header
	// Timeout bounds a call with all its attempts. Zero means 30 seconds, and
	// a negative value leaves it to the context.
	Timeout time.Duration
	// Retries is how often a call is repeated, with backoff or as Retry-After
	// asks, after a network failure or a 408, 429, 502, 503 or 504. POST and
	// PATCH are repeated only if they have an Idempotency-Key header or no
	// connection was made. Zero means 2, and a negative value none.
	Retries int
	// MaxResponse caps a response body, in bytes. Zero means 64 MiB.
	MaxResponse int64
	// RedactResponses puts [REDACTED] where a successful response repeats the
	// credential, as an error always has. Set it if responses go to a model.
	// A credential that could be data stays: one of fewer than 8 characters or
	// 16 digits, and a password of lower-case letters only.
	RedactResponses bool
	// Client replaces the pooled client that all APIs share.
	Client *http.Client
}

// UserSecrets returns the secret of the API's integration, if each user has their
// own. An app that has this method, as one that embeds an API does, lets its
// users set those with no Store at a gateway.
func (a *API) UserSecrets() []Secret {
	if a == nil {
		return nil
	}
	if holder, ok := a.Integration.(interface{ secret() Secret }); ok && holder.secret().PerUser {
		return []Secret{holder.secret()}
	}
	return nil
}

// A Response is a whole HTTP response.
type Response struct {
	StatusCode int
	Header     http.Header
	Body       []byte
}

// Get sends a GET request.
func (a *API) Get(ctx context.Context, path string, out any, options ...Option) error {
	return a.call(ctx, http.MethodGet, path, out, options)
}

// Post sends a POST request. See [JSON], [Form], [Multipart] and [Body].
func (a *API) Post(ctx context.Context, path string, out any, options ...Option) error {
	return a.call(ctx, http.MethodPost, path, out, options)
}

// Put sends a PUT request.
func (a *API) Put(ctx context.Context, path string, out any, options ...Option) error {
	return a.call(ctx, http.MethodPut, path, out, options)
}

// Patch sends a PATCH request.
func (a *API) Patch(ctx context.Context, path string, out any, options ...Option) error {
	return a.call(ctx, http.MethodPatch, path, out, options)
}

// Delete sends a DELETE request.
func (a *API) Delete(ctx context.Context, path string, out any, options ...Option) error {
	return a.call(ctx, http.MethodDelete, path, out, options)
}

func (a *API) call(ctx context.Context, method, path string, out any, options []Option) error {
	req, err := a.newRequest(ctx, method, path, options)
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	resp, err := a.Do(req)
	if err != nil {
		return err
	}
	switch out := out.(type) {
	case nil:
	case *Response:
		*out = *resp
	case *[]byte:
		*out = resp.Body
	case *string:
		*out = string(resp.Body)
	default:
		if err := decodeJSON(resp.Body, out); err != nil {
			return fmt.Errorf("%s: the response (%s) is not the JSON that was expected: %w", describe(req), resp.Header.Get("Content-Type"), err)
		}
	}
	return nil
}

// decodeJSON rounds no number, and leaves out alone if there is no body.
func decodeJSON(body []byte, out any) error {
	dec := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	dec.UseNumber()
	if err := dec.Decode(out); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the first value")
	}
	return nil
}

// Do sends a prepared request, which has a whole URL, with the API's
// credential, retries, timeout and size cap. A body can be sent again only if
// the request has GetBody. With a [*StatusError] it also returns the response,
// from which the credential has been removed.
func (a *API) Do(req *http.Request) (*Response, error) {
	return a.do(req, a.newSent())
}

func (a *API) do(req *http.Request, sent *secret.Sent) (*Response, error) {
	req = req.WithContext(sent.In(req.Context()))
	if timeout := cmp.Or(a.Timeout, defaultTimeout); timeout > 0 {
		late := fmt.Errorf("no complete answer within %s: %w", timeout, context.DeadlineExceeded)
		ctx, cancel := context.WithTimeoutCause(req.Context(), timeout, late)
		defer cancel()
		req = req.WithContext(ctx)
	}
	var fate fate
	resp, err := a.fetch(req, &fate)
	named := describe(req)
	if fate.seeOther.Load() {
		named += " was answered with 303 See Other, and the GET of that address failed"
	}
	if err != nil {
		if inner, ok := errors.AsType[*url.Error](err); ok {
			err = inner.Err // it quotes the URL, query and all
		}
		if fate.cut.Load() && !reads(req) || fate.seeOther.Load() {
			err = fmt.Errorf("%w: %w", err, ErrOutcomeUnknown)
		}
		return nil, &redactedError{sent.InErrors().Text(named + ": " + err.Error()), err}
	}
	if resp.StatusCode < 200 || resp.StatusCode > 299 {
		wait, _ := retryAfter(resp.Header)
		scrub(sent.InErrors(), resp)
		err = &StatusError{sent.InErrors().Text(named), resp.StatusCode, resp.Header, string(resp.Body), wait}
		if fate.seeOther.Load() {
			err = fmt.Errorf("%w: %w", err, ErrOutcomeUnknown)
		}
		return resp, err
	}
	if a.RedactResponses {
		scrub(sent.InData(), resp)
	}
	return resp, nil
}

func (a *API) fetch(req *http.Request, fate *fate) (*Response, error) {
	resp, err := a.client(fate).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	most := cmp.Or(a.MaxResponse, defaultMaxResponse)
	body, err := limit.ReadAll(req.Context(), resp.Body, max(most, most+1))
	if err != nil {
		fate.cut.Store(true)
	} else if int64(len(body)) > most {
		err = fmt.Errorf("%w: status %d with more than %d bytes, so ask for less or raise the limit", ErrTooLarge, resp.StatusCode, most)
	}
	return &Response{resp.StatusCode, resp.Header, body}, err
}

// HTTPClient returns a client with the API's headers, credential and retries,
// for streams and for other libraries. It has no timeout or size cap, and
// redacts nothing.
func (a *API) HTTPClient() *http.Client { return a.client(new(fate)) }

// ErrTooLarge means that a response was longer than [API.MaxResponse].
var ErrTooLarge = errors.New("the response is too large")

// ErrOutcomeUnknown means that a request other than a read was sent, and that no
// whole answer came: it may have taken effect. A tool that returns it fails with
// outcome_unknown instead of a tool error.
var ErrOutcomeUnknown error = service.ErrUnanswered

// A StatusError is a response with a status outside 200 to 299. Wherever the
// server repeated the credential, it has [REDACTED].
type StatusError struct {
	// Request is the method and the URL, without its query, and any 303 that led on.
	Request    string
	StatusCode int
	Header     http.Header
	Body       string
	// RetryAfter is how long the server asked to be left alone, or zero.
	RetryAfter time.Duration
}

// Error gives the status and the body. It leaves out a long body whole, since a
// redaction would not recognise part of a secret.
func (e *StatusError) Error() string {
	const shown = 8 << 10
	text := strings.TrimSpace(fmt.Sprintf("%s: %d %s", e.Request, e.StatusCode, http.StatusText(e.StatusCode)))
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(" (retry after %s)", e.RetryAfter.Round(time.Second))
	}
	if to, _, _ := strings.Cut(e.Header.Get("Location"), "?"); to != "" && e.StatusCode/100 == 3 {
		text += " (it redirects to " + to + ", where the request was not repeated: check whether it took effect, or use that address)"
	}
	body := strings.TrimSpace(e.Body)
	if len(body) > shown {
		body = fmt.Sprintf("a body of %d bytes, which is too long to quote", len(body))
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
