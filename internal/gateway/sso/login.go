package sso

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
)

// What values are sealed for.
const (
	forCode     = "code"
	forRefresh  = "refresh"
	forAccess   = "access"
	forSession  = "session"
	forPasted   = "pasted"
	forUpstream = "upstream " // then a ticket's key
)

// A ticket is a code, a refresh token or a browser's cookie, unsealed.
type ticket struct {
	User       string `json:"user"`
	Login      string `json:"login"`
	Generation int    `json:"generation,omitempty"`
	// Key opens [Login.Upstream], so the broker alone does not.
	Key string `json:"key"`
	// Challenge and Redirect are a code's.
	Challenge string `json:"challenge,omitempty"`
	Redirect  string `json:"redirect,omitempty"`
}

const errEnded = auth.Refusal("the login has ended: sign in again")

// open is browser.Open, with its refusals worded for a token.
func open[T any](ctx context.Context, s *Server, purpose, text string) (T, error) {
	value, err := browser.Open[T](ctx, s.Site, purpose, text)
	switch {
	case errors.Is(err, browser.ErrNotSealed):
		err = auth.Refusal("the token was not issued by this gateway for this use")
	case errors.Is(err, browser.ErrExpired):
		err = errExpired
	}
	return value, err
}

// find returns the login that a ticket names, if it is still in force.
func (s *Server) find(ctx context.Context, settings *inventory.SSO, user, id string) (*Login, error) {
	l, err := s.Store.login(ctx, loginsOf(user)+id)
	if errors.Is(err, store.ErrNotFound) || err == nil && (time.Now().After(l.Expires) || time.Since(l.Created) > settings.LoginLifetime) {
		return nil, errEnded
	}
	return l, err
}

// A grant is who holds a login, and what for. An access token is a sealed one.
type grant struct {
	User    string          `json:"user"`
	Claims  json.RawMessage `json:"claims"`
	Client  string          `json:"client"`
	Login   string          `json:"login"`
	Route   string          `json:"route"`
	Created time.Time       `json:"created"`
	Expires time.Time       `json:"expires"`
}

func (l *Login) grant() grant {
	return grant{l.User, l.Claims, l.Client.ID, l.ID, l.Route, l.Created, l.Expires}
}

func (s *Server) holder(g grant) (auth.Holder, error) {
	h, err := s.Auth.Recall(g.User, g.Claims)
	h.Client, h.Login, h.Issued = g.Client, g.Login, g.Created
	if g.Route != "" {
		h.Routes = []string{g.Route}
	}
	return h, err
}

// admit judges a login's user by the settings in force.
func (s *Server) admit(ctx context.Context, l *Login) error {
	h, err := s.holder(l.grant())
	if err == nil {
		_, err = s.Auth.Admit(ctx, h)
	}
	return err
}

func (s *Server) keepUpstream(ctx context.Context, l *Login, t ticket, token string) (err error) {
	if token != "" {
		l.Upstream, err = browser.Seal(ctx, s.Site, forUpstream+t.Key, token, l.Created.Add(inventory.MaxLogin))
	}
	return err
}

// recheckTimeout is short, as a client waits for its refresh meanwhile.
const recheckTimeout = 5 * time.Second

// recheck asks the provider whether a login's user is still welcome, and takes
// their new claims. Only a refusal ends the login: it outlasts a provider that
// is away. The caller must have just written the login, so that no other
// gateway spends the provider's token too.
func (s *Server) recheck(ctx context.Context, settings *inventory.SSO, l *Login, t ticket) error {
	if l.Upstream == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the provider may replace its token, which must then be stored
	err := s.refreshClaims(ctx, settings, l, t)
	if errors.Is(err, errGrantEnded) || auth.IsRefusal(err) {
		if err := s.end(ctx, l, "the identity provider no longer vouches for it: "+err.Error()); err != nil {
			return err
		}
		return auth.Refusal("the identity provider has ended the login: sign in again")
	} else if err != nil {
		s.Auth.Warn(ctx, "cannot check a user again at the identity provider, so their login goes on", slog.String("user", l.User), slog.Any("error", err))
	}
	if err = s.Store.put(ctx, l); errors.Is(err, store.ErrConflict) {
		_, err = s.find(ctx, settings, l.User, l.ID) // it was ended meanwhile, or is being checked again
	}
	return err
}

func (s *Server) refreshClaims(ctx context.Context, settings *inventory.SSO, l *Login, t ticket) error {
	upstream, err := open[string](ctx, s, forUpstream+t.Key, l.Upstream)
	if err != nil {
		return err
	}
	asking, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	tokens, err := s.provider.ask(asking, settings, "", func(ctx context.Context, c *oauth2.Config) (*oauth2.Token, error) {
		return c.TokenSource(ctx, &oauth2.Token{RefreshToken: upstream}).Token()
	})
	if err == nil {
		err = s.keepUpstream(ctx, l, t, tokens.refresh)
	}
	if err != nil || tokens.id == "" {
		return err
	}
	h, _, err := s.readIDToken(ctx, settings, tokens.id)
	if err != nil {
		return err
	}
	subject := func(claims json.RawMessage) string {
		object, _ := rawjson.Parse(claims)
		return object.Text("sub")
	}
	if h.User != l.User || subject(h.Claims) != subject(l.Claims) {
		return auth.Refusal("its ID token now names another user")
	}
	l.Claims = h.Claims
	return nil
}

// end ends a login and its access tokens, on every gateway.
func (s *Server) end(ctx context.Context, l *Login, reason string) error {
	ctx = context.WithoutCancel(ctx)
	if l.Client.ID != "" { // a browser has no access tokens
		if err := s.Auth.Gate.Revoke(ctx, l.User, l.ID, time.Now().Add(inventory.MaxAccess)); err != nil {
			return err
		}
		s.Auth.Gate.Refresh(ctx)
	}
	if err := s.Store.bucket.Erase(ctx, loginsOf(l.User)+l.ID); err != nil {
		return err
	}
	s.Log.Info("a login was ended", "user", l.User, "login", l.ID, "client", l.Client.ID, "reason", reason)
	return nil
}
