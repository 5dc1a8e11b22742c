package testapp

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// An API is an HTTP server that records its requests.
type API struct {
	*httptest.Server
	t testing.TB

	mu      sync.Mutex
	handler http.HandlerFunc
	seen    []Request
}

// A Request is a request with its whole body.
type Request struct {
	*http.Request
	Body string
}

// NewAPI starts a server that answers 200 with no body.
func NewAPI(t testing.TB) *API {
	a := &API{t: t, handler: func(http.ResponseWriter, *http.Request) {}}
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		a.mu.Lock()
		a.seen = append(a.seen, Request{r.Clone(r.Context()), string(body)})
		handler := a.handler
		a.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(a.Close)
	return a
}

// Handle replaces the way that requests are answered.
func (a *API) Handle(handler http.HandlerFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.handler = handler
}

// Answer gives every request the same response.
func (a *API) Answer(status int, contentType, body string) {
	a.Handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the client's test notices
	})
}

// Requests lists what has come so far.
func (a *API) Requests() []Request {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.seen)
}

// Last returns the latest request, which must exist.
func (a *API) Last() Request {
	a.t.Helper()
	seen := a.Requests()
	if len(seen) == 0 {
		a.t.Fatal("no request reached the API")
	}
	return seen[len(seen)-1]
}
