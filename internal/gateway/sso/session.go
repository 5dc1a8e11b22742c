package sso

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	sessionCookie = "session"
	// With no sso, pastedCookie holds the token that a person gave a page.
	pastedCookie   = "token"
	pastedLifetime = 30 * time.Minute
)

// Session names the user of a browser that has signed in, and asks the provider
// again as often as a client's refresh would. With no cookie, the holder is zero.
func (s *Server) Session(r *http.Request) (auth.Holder, error) {
	ctx, settings, cookie := r.Context(), s.settings(), s.Site.Cookie(r, sessionCookie)
	if settings == nil || cookie == "" {
		return auth.Holder{}, nil
	}
	t, err := open[ticket](ctx, s, forSession, cookie)
	if err != nil {
		return auth.Holder{}, err
	}
	l, err := s.find(ctx, settings, t.User, t.Login)
	if err == nil && l.Upstream != "" && time.Since(l.Renewed) > settings.AccessLifetime {
		l.Renewed = time.Now().UTC()
		if err = s.Store.put(ctx, l); err == nil {
			err = s.recheck(ctx, settings, l, t)
		} else if errors.Is(err, store.ErrConflict) { // another request is at it
			err = nil
		}
	}
	if err != nil {
		return auth.Holder{}, err
	}
	return s.holder(l.grant())
}

// Visitor names the user behind a request for a plain page. If there is none, it
// answers the request and reports false: after a GET, the person signs in and
// comes back to the same address. With sign-in off, everyone is anonymous.
//
// It does not tell a form that another site has sent: a browser.Flow does.
func (s *Server) Visitor(w http.ResponseWriter, r *http.Request) (service.Caller, bool) {
	if auth.HasToken(r) || !s.Auth.Enabled() {
		return s.Auth.SignIn(w, r)
	}
	caller, err := s.identifyVisitor(r)
	switch settings := s.settings(); {
	case err == nil:
		return caller, true
	case !auth.IsRefusal(err):
		s.Site.Unavailable(w, r, err)
	case r.Method != http.MethodGet || r.URL.Path == browser.CallbackPath:
		browser.Problem(http.StatusUnauthorized, "You are no longer signed in. Start again from where you began.").Write(w)
	case settings != nil:
		s.beginSignIn(w, r, settings, signIn{Next: r.URL.RequestURI()})
	default:
		s.askForToken(w, r, r.URL.RequestURI(), "")
	}
	return service.Caller{}, false
}

func (s *Server) identifyVisitor(r *http.Request) (service.Caller, error) {
	if s.settings() == nil {
		bearer, err := open[string](r.Context(), s, forPasted, s.Site.Cookie(r, pastedCookie))
		if err != nil {
			return service.Caller{}, err
		}
		return s.Auth.IdentifyAt(r.Context(), bearer, r.URL.Path)
	}
	switch h, err := s.Session(r); {
	case err != nil:
		return service.Caller{}, err
	case h.User == "":
		return service.Caller{}, errEnded
	default:
		return s.Auth.Admit(r.Context(), h)
	}
}

func (s *Server) askForToken(w http.ResponseWriter, r *http.Request, next, problem string) {
	if state, ok := s.pastes.Begin(w, r, next); ok {
		browser.Page{
			Status: http.StatusUnauthorized, Title: "Sign in", Text: "Paste the token that you use with this gateway.", Warning: problem,
			Form: &browser.Form{Action: s.Site.Root(r) + LoginPath, Hidden: []browser.Field{{Name: "state", Value: state}}, Secret: "Token", Agree: "Sign in"},
		}.Write(w)
	}
}

func (s *Server) takePastedToken(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	next, ok := s.pastes.Take(w, r, r.PostFormValue("state"))
	if !ok {
		return
	}
	bearer := strings.TrimPrefix(strings.TrimSpace(r.PostFormValue("secret")), "Bearer ")
	var sealed string
	_, err := s.Auth.IdentifyAt(r.Context(), bearer, LoginPath)
	if err == nil {
		sealed, err = browser.Seal(r.Context(), s.Site, forPasted, bearer, time.Now().Add(pastedLifetime))
	}
	switch {
	case auth.IsRefusal(err):
		s.askForToken(w, r, next, "Not accepted: "+err.Error()+".")
	case err != nil:
		s.Site.Unavailable(w, r, err)
	case len(sealed) > browser.MaxCookie:
		s.askForToken(w, r, next, "That token is too long to keep in a cookie. Ask the gateway's operator for a shorter one.")
	default:
		s.Site.SetCookie(w, r, pastedCookie, sealed, pastedLifetime)
		browser.Redirect(w, s.Site.Root(r)+next)
	}
}

// serveLogin sends the browser to the provider, and then to the console's page that the query names.
func (s *Server) serveLogin(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	next := "/"
	if page := r.URL.Query().Get("page"); page != "" && len(page) < maxURL {
		next += "#" + page
	}
	s.beginSignIn(w, r, settings, signIn{Next: next})
}

func (s *Server) serveLogout(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	if r.Header.Get(auth.ConsoleHeader) == "" {
		httpjson.Fail(http.StatusForbidden, "forbidden", "sign out in the console").Write(w)
		return
	}
	var l *Login
	t, err := open[ticket](r.Context(), s, forSession, s.Site.Cookie(r, sessionCookie))
	if err == nil {
		l, err = s.find(r.Context(), settings, t.User, t.Login)
	}
	if err == nil {
		err = s.end(r.Context(), l, "its user signed out")
	}
	s.Site.SetCookie(w, r, sessionCookie, "", 0)
	if err != nil && !auth.IsRefusal(err) {
		s.unavailable(r, err).Write(w)
		return
	}
	httpjson.Write(w, []byte("{}"))
}
