package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// An endpoint sends HTTP requests to one origin, and never to another.
type endpoint struct {
	url       *url.URL
	header    http.Header
	transport http.RoundTripper
	cookies   cookies
	shared    bool
	// disconnect closes every connection, and so ends the requests on them.
	disconnect context.CancelFunc
}

func newEndpoint(config *ClientConfig) (*endpoint, error) {
	u, err := url.Parse(config.URL)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the server's address is no http or https URL")
	}
	life, disconnect := context.WithCancel(context.Background())
	e := &endpoint{url: u, header: http.Header{"User-Agent": {"toolfab"}}, shared: config.Shared, disconnect: disconnect, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialFor(life),
		TLSClientConfig:     config.TLS.Clone(),
		ForceAttemptHTTP2:   true,
		DisableCompression:  u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback(),
		MaxIdleConnsPerHost: 256,
		// Below the 5 s after which many servers drop an idle connection: a
		// call that races with that drop could not safely be sent again.
		IdleConnTimeout:     4 * time.Second,
		TLSHandshakeTimeout: 15 * time.Second,
	}}
	if password, _ := u.User.Password(); u.User != nil {
		(&http.Request{Header: e.header}).SetBasicAuth(u.User.Username(), password)
		u.User = nil
	}
	for name, values := range config.Header {
		e.header[http.CanonicalHeaderKey(name)] = values
	}
	if config.Transport != nil {
		e.transport = config.Transport(e.transport)
	}
	return e, nil
}

// dialFor makes connections that last no longer than a context.
func dialFor(life context.Context) func(context.Context, string, string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return ownedConn{conn, context.AfterFunc(life, func() { conn.Close() })}, nil
	}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// shown leaves out the parts of a URL that may hold a secret.
func shown(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// doWithRetry is do for an idempotent request. It waits as long as a
// busy server asks, unless that is too long or it asks too often.
func (e *endpoint) doWithRetry(ctx context.Context, method string, to *url.URL, header http.Header, body []byte, own bool) (*http.Response, error) {
	const maxRepeats, longestWait = 3, 30 * time.Second
	for repeats := 0; ; repeats++ {
		resp, err := e.do(ctx, method, to, header, body, own)
		if err != nil {
			return nil, err
		}
		wait, asked := retryAfter(resp)
		if !asked || wait > longestWait || repeats == maxRepeats {
			return resp, nil
		}
		resp.Body.Close()
		if err := service.Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// deliver posts a message. Not even a 429 shows that a tool did not run, as a
// relay may have met it halfway, so the caller decides whether to call again.
func (e *endpoint) deliver(ctx context.Context, to *url.URL, header http.Header, m *Message) (*http.Response, error) {
	header["Content-Type"] = []string{"application/json"}
	if m.Method == string(service.CallTool) {
		return e.do(ctx, http.MethodPost, to, header, m.Encode(), false)
	}
	own := slices.Contains([]string{Initialize, Initialized, Discover, Ping, ListTools, ListPrompts, ListResources, ListTemplates}, m.Method)
	return e.doWithRetry(ctx, http.MethodPost, to, header, m.Encode(), own)
}

// do sends a request, keeping its method and body across redirects within the origin.
// Own marks one of the connection itself, which no caller is behind.
func (e *endpoint) do(ctx context.Context, method string, to *url.URL, header http.Header, body []byte, own bool) (*http.Response, error) {
	maps.Copy(header, e.header)
	const maxRedirects = 5
	for range maxRedirects {
		req := &http.Request{Method: method, URL: to, Header: header, Host: header.Get("Host"), ContentLength: int64(len(body))}
		if body != nil {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			req.Body, _ = req.GetBody()
		}
		e.cookies.addTo(req)
		resp, err := e.roundTrip(ctx, req)
		if err != nil {
			return nil, err
		}
		e.cookies.keep(to, resp, own || !e.shared)
		if resp.StatusCode/100 != 3 || resp.Header.Get("Location") == "" {
			return resp, nil
		}
		resp.Body.Close()
		if to, err = to.Parse(resp.Header.Get("Location")); err != nil {
			return nil, &StatusError{Code: resp.StatusCode, URL: shown(e.url), Detail: "it redirects to a malformed address"}
		}
		if !e.owns(to) {
			return nil, &StatusError{Code: resp.StatusCode, URL: shown(e.url), Detail: e.explainRedirect(to)}
		}
		if resp.StatusCode == http.StatusSeeOther && method == http.MethodPost { // it has run
			return nil, &StatusError{Code: resp.StatusCode, URL: shown(e.url), Detail: "if the server has moved, use " + shown(to)}
		}
	}
	return nil, &StatusError{Code: http.StatusFound, URL: shown(e.url), Detail: "it redirects in a loop"}
}

func (e *endpoint) roundTrip(ctx context.Context, req *http.Request) (*http.Response, error) {
	var unanswered atomic.Bool
	if req.URL.Scheme == "https" { // the errors of a cut HTTP/2 stream have no type to tell them by
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			WroteHeaders:         func() { unanswered.Store(true) },
			GotFirstResponseByte: func() { unanswered.Store(false) },
		})
	}
	resp, err := e.transport.RoundTrip(req.WithContext(ctx))
	switch {
	case err == nil:
		return resp, nil
	case strings.Contains(err.Error(), "remote error: tls:") && strings.Contains(err.Error(), "certificate"): // alerts have no exported type
		return nil, service.Errorf(service.CodeUnavailable, "%s wants a client certificate that it trusts (%v): give the service tls.cert and tls.key", shown(e.url), err)
	case unanswered.Load() && ctx.Err() == nil:
		return nil, e.lost(err)
	}
	return nil, e.failure(err)
}

func (e *endpoint) lost(err error) error {
	return service.Errorf(service.CodeOutcomeUnknown, "lost the connection to %s: %v", shown(e.url), err)
}

// owns allows the same origin, and a move up to https on the default ports.
func (e *endpoint) owns(u *url.URL) bool {
	return strings.EqualFold(u.Host, e.url.Host) && (u.Scheme == e.url.Scheme || (u.Scheme == "https" && u.Port() == ""))
}

func (e *endpoint) explainRedirect(to *url.URL) string {
	if strings.EqualFold(to.Host, e.url.Host) && to.Scheme == "http" {
		return "it redirects down to http, as a proxy may: use https://" + to.Host + to.EscapedPath()
	}
	return "it redirects to another origin, where credentials must not follow: if you trust it, use " + shown(to)
}

// failure tells a request that never left from one that may have run. The
// errors of a sign-in wrapper pass unchanged.
func (e *endpoint) failure(err error) error {
	op, isOp := errors.AsType[*net.OpError](err)
	switch {
	case isOp && (op.Op == "dial" || op.Op == "proxyconnect"):
		return service.Errorf(service.CodeUnavailable, "cannot reach %s: %v; check the address and that the server runs", shown(e.url), op.Err)
	case isOp || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return e.lost(err)
	}
	return fmt.Errorf("%s: %w", shown(e.url), err)
}

func isEventStream(resp *http.Response) bool {
	return resp.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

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

// unknownSession also knows the 400s that servers send in place of 404.
func (e *StatusError) unknownSession() bool {
	phrases := []string{
		"session id", "server not initialized", "session not initialized", "session not found",
		"session expired", "invalid session", "unknown session", "no valid session",
	}
	return e.Code == http.StatusNotFound ||
		e.Code == http.StatusBadRequest && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(e.Detail), phrase) })
}

// Busy reports whether the server has refused for now, and would any other request.
func (e *StatusError) Busy() bool {
	return e.Code == http.StatusTooManyRequests || e.RetryAfter > 0
}

// isPermanent reports whether an error will come again if the request does.
func isPermanent(err error) bool {
	e, ok := errors.AsType[*StatusError](err)
	return ok && e.Code < http.StatusBadGateway && e.Code != http.StatusConflict && !e.Busy()
}

func (e *StatusError) maybeSSE() bool {
	return e.Code == http.StatusBadRequest || e.Code == http.StatusNotFound || e.Code == http.StatusMethodNotAllowed
}

// longestQuote bounds the body that an error repeats. It repeats all or none,
// since a redaction would not recognise part of a secret.
const longestQuote = 4 << 10

func (e *endpoint) statusError(resp *http.Response, body []byte) *StatusError {
	detail := strings.TrimSpace(string(body[:min(len(body), longestQuote)]))
	if strings.HasPrefix(detail, "<") {
		detail = "a web page, not MCP; check the URL's path"
	} else if len(body) > longestQuote {
		detail = "a body that is too long to quote"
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
