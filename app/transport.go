package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/service"
)

// longestWait is the longest Retry-After that is waited for.
const longestWait = time.Minute

// pool holds more idle connections than http.DefaultTransport's two a host.
var pool = sync.OnceValue(func() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	t := standard.Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 512, 128
	return t
})

func (a *API) client(fate *fate) *http.Client {
	var client http.Client
	if a.Client != nil {
		client = *a.Client
	}
	if client.Transport == nil {
		client.Transport = pool()
	}
	client.Transport = &transport{a, client.Transport, fate}
	client.CheckRedirect = keepMethod(client.CheckRedirect)
	return &client
}

// A transport signs and retries each hop of a request. The client above it
// never sees the credential, so it cannot copy one to a redirect or an error.
type transport struct {
	api  *API
	next http.RoundTripper
	fate *fate
}

// A fate is what became of a write, across its attempts and redirects.
type fate struct {
	cut      atomic.Bool // it was sent and got no whole answer
	seeOther atomic.Bool // it was answered with a 303, so what follows is only a read
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if from := req.Response; from != nil && from.StatusCode == http.StatusSeeOther && !reads(from.Request) {
		t.fate.seeOther.Store(true)
	}
	renewal, canRenew := t.api.Integration.(renewer)
	canRenew = canRenew && t.trusted(req)
	backoff := service.Backoff{First: 200 * time.Millisecond, Longest: 12800 * time.Millisecond, Jitter: true}
	for attempt, retries := 0, 0; ; attempt++ {
		signed, err := t.sign(req, attempt)
		if err != nil {
			if req.Body != nil {
				req.Body.Close()
			}
			return nil, err
		}
		resp, err := t.send(signed)
		if err == nil {
			resp.Request = req
			unsignLocation(resp, signed)
		}
		if err == nil && resp.StatusCode == http.StatusUnauthorized && canRenew && replayable(req) {
			discard(resp)
			canRenew = false
			if err := renewal.renew(signed); err != nil {
				return nil, err
			}
			continue
		}
		wait, worthwhile := retryWait(req, resp, err, backoff.Next())
		retries++
		if !worthwhile || !replayable(req) || retries > cmp.Or(t.api.Retries, defaultRetries) {
			return resp, err
		}
		discard(resp)
		if err := service.Sleep(req.Context(), wait); err != nil {
			return nil, err
		}
	}
}

// send makes one attempt, and notes a write that failed after it had left.
func (t *transport) send(req *http.Request) (*http.Response, error) {
	if reads(req) {
		return t.next.RoundTrip(req)
	}
	var left atomic.Bool
	trace := &httptrace.ClientTrace{WroteHeaders: func() { left.Store(true) }}
	resp, err := t.next.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil && left.Load() {
		t.fate.cut.Store(true)
	}
	return resp, err
}

// sign returns a copy of the request for one attempt.
func (t *transport) sign(req *http.Request, attempt int) (signed *http.Request, err error) {
	ctx := req.Context()
	if t.api.Client != nil {
		ctx = context.WithValue(ctx, oauth2.HTTPClient, t.api.Client) // a token endpoint needs the same proxy and roots
	}
	signed = req.Clone(ctx)
	if attempt > 0 && req.GetBody != nil {
		if signed.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	}
	if !t.trusted(req) {
		if req.Response != nil {
			maps.DeleteFunc(signed.Header, func(name string, _ []string) bool { return !harmless(name) })
		}
		return signed, t.checkAddress(req)
	}
	for name, values := range t.api.Header {
		name = http.CanonicalHeaderKey(name)
		if signed.Header[name] == nil {
			signed.Header[name] = slices.Clone(values)
		}
	}
	if t.api.Integration != nil {
		err = t.api.Integration.Authorize(signed)
	}
	noteSigning(req, signed)
	return signed, err
}

// trusted reports whether a request, and each redirect that led to it, is for
// the API's own origin.
func (t *transport) trusted(req *http.Request) bool {
	for req.Response != nil {
		previous := req.Response.Request
		if origin(previous.URL) != origin(req.URL) {
			return false
		}
		req = previous
	}
	base, err := url.Parse(t.api.BaseURL)
	return t.api.BaseURL == "" || (err == nil && origin(base) == origin(req.URL))
}

func origin(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port))
}

// retryWait says whether to repeat an attempt, and how long to wait first: the
// given pause, unless the server asks for another.
func retryWait(req *http.Request, resp *http.Response, err error, pause time.Duration) (wait time.Duration, worthwhile bool) {
	wait = pause
	if err != nil {
		op, _ := errors.AsType[*net.OpError](err)
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		worthwhile = !untrusted && req.Context().Err() == nil && (repeatable(req) || (op != nil && op.Op == "dial"))
	} else {
		passing := []int{http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
		worthwhile = repeatable(req) && slices.Contains(passing, resp.StatusCode)
		if asked, ok := retryAfter(resp.Header); ok {
			wait = asked
		}
	}
	deadline, bounded := req.Context().Deadline()
	return wait, worthwhile && wait <= longestWait && (!bounded || wait < time.Until(deadline))
}

// repeatable follows net/http in taking an Idempotency-Key with no value as a
// mark that is not sent.
func repeatable(req *http.Request) bool {
	_, keyed := req.Header["Idempotency-Key"]
	return keyed || slices.Contains([]string{"", http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY", http.MethodPut, http.MethodDelete}, req.Method)
}

// reads reports whether a request changes nothing. A GraphQL query says so by an
// Idempotency-Key with no value.
func reads(req *http.Request) bool {
	key, keyed := req.Header["Idempotency-Key"]
	return keyed && len(key) == 0 || slices.Contains([]string{"", http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY"}, req.Method)
}

func replayable(req *http.Request) bool {
	return req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
}

func retryAfter(header http.Header) (time.Duration, bool) {
	value := header.Get("Retry-After")
	if value == "" {
		return 0, false
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0), true
	}
	return 0, false
}

// discard reads a short body to its end, so that the connection is reused.
func discard(resp *http.Response) {
	if resp != nil {
		_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // on failure the connection is simply dropped
		resp.Body.Close()
	}
}
