package sso

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
)

// codeLifetime is how long a client has to use its code.
const codeLifetime = 2 * time.Minute

// A signIn is a browser's trip to the provider.
type signIn struct {
	// Request is what the person has agreed to. It is nil if the browser itself
	// signs in, and then goes on to the path Next.
	Request  *request `json:"request,omitempty"`
	Next     string   `json:"next,omitempty"`
	Callback string   `json:"callback"`
	Nonce    string   `json:"nonce"`
	Verifier string   `json:"verifier"`
}

func (s *Server) beginSignIn(w http.ResponseWriter, r *http.Request, settings *inventory.SSO, in signIn) {
	m, err := s.provider.discover(r.Context(), settings.Issuer)
	if err != nil {
		s.providerFailed(w, r, err)
		return
	}
	in.Callback, in.Nonce, in.Verifier = s.Site.CallbackURL(r), rand.Text(), oauth2.GenerateVerifier()
	if state, ok := s.signIns.Begin(w, r, in); ok {
		browser.Redirect(w, signInURL(settings, oauthConfig(settings, m, in.Callback), state, in))
	}
}

func (s *Server) providerFailed(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("it did not answer in time: %w", err)
	}
	s.Auth.Warn(r.Context(), "a sign-in failed at the identity provider", slog.Any("error", err))
	browser.Problem(http.StatusBadGateway, "Signing in at the identity provider failed: %v. Try again, and tell the gateway's operator if it lasts.", err).Write(w)
}

// finishSignIn takes the browser back from the provider.
func (s *Server) finishSignIn(w http.ResponseWriter, r *http.Request, in signIn) {
	settings := s.settings()
	if settings == nil {
		http.NotFound(w, r)
		return
	}
	if query := r.URL.Query(); query.Get("error") == "access_denied" && in.Request != nil {
		s.sendBack(w, r, *in.Request, url.Values{"error": {"access_denied"}, "error_description": {"the identity provider refused: " + plainName(query.Get("error_description"))}})
		return
	}
	h, upstream, err := s.redeem(r.Context(), settings, r.URL.Query(), in)
	if err != nil {
		s.providerFailed(w, r, err)
		return
	}
	now := time.Now().UTC()
	l := &Login{Version: version, ID: newID(), User: h.User, Claims: h.Claims, Created: now, Renewed: now, Expires: now.Add(settings.LoginLifetime)}
	if in.Request != nil {
		l.Client, l.Route, l.Expires = in.Request.Client, in.Request.Route, now.Add(codeLifetime)
	}
	switch err := s.openLogin(w, r, l, upstream, in); {
	case auth.IsRefusal(err):
		s.Auth.Warn(r.Context(), "refused a user of the identity provider", slog.String("user", l.User), slog.Any("reason", err))
		browser.Problem(http.StatusForbidden, "You signed in as %s, but %v.", l.User, err).Write(w)
	case err != nil:
		s.Site.Unavailable(w, r, err)
	default:
		s.Log.Info("a user signed in", "user", l.User, "login", l.ID, "client", l.Client.ID, "client_name", l.Client.Name)
	}
}

// redeem trades the provider's code for who signed in, and its refresh token if it gives one.
func (s *Server) redeem(ctx context.Context, settings *inventory.SSO, answer url.Values, in signIn) (h auth.Holder, upstream string, err error) {
	if issuer := answer.Get("iss"); issuer != "" && strings.TrimSuffix(issuer, "/") != strings.TrimSuffix(settings.Issuer, "/") {
		return h, "", errors.New("the answer came from another issuer")
	}
	if answer.Has("error") || !answer.Has("code") {
		return h, "", fmt.Errorf("it gave no code (%.100s: %.300s)", answer.Get("error"), answer.Get("error_description"))
	}
	tokens, err := s.provider.ask(ctx, settings, in.Callback, func(ctx context.Context, c *oauth2.Config) (*oauth2.Token, error) {
		return c.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(in.Verifier))
	})
	if err != nil {
		return h, "", err
	}
	if tokens.id == "" {
		return h, "", errors.New("it gave no ID token, so it may not speak OpenID Connect")
	}
	h, nonce, err := s.readIDToken(ctx, settings, tokens.id)
	if err == nil && nonce != in.Nonce {
		err = errors.New("its ID token has the nonce of another sign-in")
	}
	return h, tokens.refresh, err
}

// readIDToken drops the claims that say nothing of the user, as the rest travel in each access token.
func (s *Server) readIDToken(ctx context.Context, settings *inventory.SSO, token string) (h auth.Holder, nonce string, err error) {
	if h, err = s.Auth.ReadIDToken(ctx, token); err != nil {
		return h, "", fmt.Errorf("checking its ID token: %w", err)
	}
	claims, err := rawjson.Parse(h.Claims)
	if party := claims.Text("azp"); party != "" && party != settings.ClientID {
		return h, "", auth.Refusal("its ID token was issued to another client")
	}
	nonce = claims.Text("nonce")
	h.Claims = claims.Without("nonce", "at_hash", "c_hash", "s_hash", "jti", "aio", "rh", "uti").JSON()
	return h, nonce, err
}

// openLogin stores a login, and gives its first ticket to the client as a code, or to the browser as a cookie.
func (s *Server) openLogin(w http.ResponseWriter, r *http.Request, l *Login, upstream string, in signIn) error {
	ctx, t := r.Context(), ticket{User: l.User, Login: l.ID, Key: rand.Text()}
	if err := s.admit(ctx, l); err != nil {
		return err
	}
	if err := s.keepUpstream(ctx, l, t, upstream); err != nil {
		return err
	}
	purpose := forSession
	if req := in.Request; req != nil {
		purpose, t.Challenge, t.Redirect = forCode, req.Challenge, req.Redirect
		if err := s.Store.keepClient(ctx, req.Client.ID); err != nil {
			return err
		}
	}
	sealed, err := browser.Seal(ctx, s.Site, purpose, t, l.Expires)
	if err == nil {
		err = s.Store.add(ctx, l)
	}
	switch {
	case err != nil:
	case in.Request != nil:
		s.sendBack(w, r, *in.Request, url.Values{"code": {sealed}})
	default:
		s.Site.SetCookie(w, r, sessionCookie, sealed, time.Until(l.Expires))
		browser.Redirect(w, s.Site.Root(r)+in.Next)
	}
	return err
}
