// Package browser is what the gateway's plain pages share: their look, values
// that only gateways can read, and the flows that leave for another site and
// come back to [CallbackPath].
package browser

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

// CallbackPath is the one address to register at an OAuth provider.
const CallbackPath = "/oauth/callback"

// A Site is the gateway as browsers meet it. Add its flows before it serves.
type Site struct {
	// Root gives the gateway's URL as a request's sender knows it.
	Root func(*http.Request) string

	key      func(context.Context) ([]byte, error)
	log      *slog.Logger
	finishes map[string]func(http.ResponseWriter, *http.Request, string)
}

// NewSite makes a site. Gateways that share its key can finish each other's flows.
func NewSite(root func(*http.Request) string, key func(context.Context) ([]byte, error), log *slog.Logger) *Site {
	return &Site{Root: root, key: key, log: log, finishes: map[string]func(http.ResponseWriter, *http.Request, string){}}
}

// CallbackURL is where a provider must send the browser back to.
func (s *Site) CallbackURL(r *http.Request) string { return s.Root(r) + CallbackPath }

// ServeCallback hands the browser to the flow that its state names.
func (s *Site) ServeCallback(w http.ResponseWriter, r *http.Request) {
	state := r.URL.Query().Get("state")
	kind, _, _ := strings.Cut(state, "-")
	if finish := s.finishes[kind]; finish != nil {
		finish(w, r, state)
		return
	}
	notBegunHere.Write(w)
}

// Unavailable answers when the broker has failed, and logs why.
func (s *Site) Unavailable(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		s.log.Error("a page could not be served", "route", r.Pattern, "error", err)
	}
	Problem(http.StatusServiceUnavailable, "The gateway cannot reach its broker. Try again in a moment. Its log says more.").Write(w)
}

// cookieName gives a cookie the prefix that keeps neighbouring hosts from
// setting it, which browsers allow only over https.
func (s *Site) cookieName(r *http.Request, name string) (_ string, secure bool) {
	if strings.HasPrefix(s.Root(r), "https:") {
		return "__Host-toolfab_" + name, true
	}
	return "toolfab_" + name, false
}

// MaxCookie is the longest value that every browser keeps.
const MaxCookie = 3900

// SetCookie sets a cookie that scripts cannot read, and other sites' forms do
// not send. An empty value deletes it.
func (s *Site) SetCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	c := &http.Cookie{Value: value, Path: "/", MaxAge: int(lifetime.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode}
	c.Name, c.Secure = s.cookieName(r, name)
	if value == "" {
		c.MaxAge = -1
	}
	http.SetCookie(w, c)
}

// Cookie returns the value that [Site.SetCookie] gave the browser, or "".
func (s *Site) Cookie(r *http.Request, name string) string {
	name, _ = s.cookieName(r, name)
	if found := r.CookiesNamed(name); len(found) == 1 {
		return found[0].Value
	}
	return ""
}

const (
	flowCookie = "flow_"
	// flowLifetime is how long a person has for one step.
	flowLifetime = 15 * time.Minute
	// maxFlows keeps a browser's cookies within what proxies take.
	maxFlows = 5
)

var notBegunHere = Problem(http.StatusBadRequest,
	"This step was not begun in this browser, is already done, or took over 15 minutes. Start again from where you began, with cookies allowed.")

// A Flow carries a value from one request of a browser to a later one. The
// value waits in a sealed cookie, so no other browser can finish the flow.
type Flow[T any] struct {
	site *Site
	kind string
}

// NewFlow adds a kind of flow, named by one word. Finish gets each browser
// that comes back to [CallbackPath]. It is nil for a flow that ends elsewhere.
func NewFlow[T any](s *Site, kind string, finish func(http.ResponseWriter, *http.Request, T)) *Flow[T] {
	f := &Flow[T]{s, kind}
	if finish != nil {
		s.finishes[kind] = func(w http.ResponseWriter, r *http.Request, state string) {
			if value, ok := f.Take(w, r, state); ok {
				finish(w, r, value)
			}
		}
	}
	return f
}

// Begin returns the state that names a new flow, or answers the request with a
// page and reports false.
func (f *Flow[T]) Begin(w http.ResponseWriter, r *http.Request, value T) (state string, ok bool) {
	state = f.kind + "-" + rand.Text()
	sealed, err := Seal(r.Context(), f.site, f.purpose(state), value, time.Now().Add(flowLifetime))
	if err != nil {
		f.site.Unavailable(w, r, err)
		return "", false
	}
	if len(sealed) > MaxCookie {
		Problem(http.StatusBadRequest, "The request is too long to keep in a cookie.").Write(w)
		return "", false
	}
	prefix, _ := f.site.cookieName(r, flowCookie)
	var open []string // browsers send the oldest first
	for _, c := range r.Cookies() {
		if state, isFlow := strings.CutPrefix(c.Name, prefix); isFlow {
			open = append(open, state)
		}
	}
	for _, old := range open[:max(0, len(open)+1-maxFlows)] {
		f.site.SetCookie(w, r, flowCookie+old, "", 0)
	}
	f.site.SetCookie(w, r, flowCookie+state, sealed, flowLifetime)
	return state, true
}

// Take ends a flow and returns its value, or answers the request with a page
// and reports false.
func (f *Flow[T]) Take(w http.ResponseWriter, r *http.Request, state string) (T, bool) {
	value, err := Open[T](r.Context(), f.site, f.purpose(state), f.site.Cookie(r, flowCookie+state))
	switch {
	case errors.Is(err, ErrNotSealed), errors.Is(err, ErrExpired):
		notBegunHere.Write(w)
	case err != nil:
		f.site.Unavailable(w, r, err)
	default:
		f.site.SetCookie(w, r, flowCookie+state, "", 0)
	}
	return value, err == nil
}

func (f *Flow[T]) purpose(state string) string { return "flow " + f.kind + " " + state }
