package sso

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
)

const errExpired = auth.Refusal("the token has expired")

var errWrongSecret = errors.New("the client's secret is wrong or missing")

// A tokenRequest is a POST to the token or the revocation endpoint.
type tokenRequest struct {
	url.Values
	client, secret string
}

func readTokenRequest(r *http.Request) (tokenRequest, *httpjson.Failure) {
	if err := r.ParseForm(); err != nil {
		return tokenRequest{}, badRequest("invalid_request", "the body must be a form of at most %d bytes", maxBody)
	}
	req := tokenRequest{r.PostForm, r.PostForm.Get("client_id"), r.PostForm.Get("client_secret")}
	if id, secret, ok := r.BasicAuth(); ok {
		req.client, _ = url.QueryUnescape(id)
		req.secret, _ = url.QueryUnescape(secret)
	}
	if req.client == "" {
		return req, badRequest("invalid_request", "send a form that has the client_id")
	}
	return req, checkSingle(req.Values)
}

// checkClient makes sure that a request comes from a login's own client.
func (req tokenRequest) checkClient(l *Login) error {
	switch c := l.Client; {
	case req.client != c.ID:
		return auth.Refusal("it was issued to another client")
	case c.SecretHash != "" && subtle.ConstantTimeCompare([]byte(hashOf(req.secret)), []byte(c.SecretHash)) != 1:
		return errWrongSecret
	}
	return nil
}

type tokenAnswer struct {
	Access    string `json:"access_token"`
	Type      string `json:"token_type"`
	ExpiresIn int    `json:"expires_in"`
	Refresh   string `json:"refresh_token"`
}

func (s *Server) serveToken(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	req, failure := readTokenRequest(r)
	var t ticket
	var err error
	switch kind := req.Get("grant_type"); {
	case failure != nil:
		failure.Write(w)
		return
	case kind == "authorization_code":
		t, err = s.openCode(r.Context(), req)
	case kind == "refresh_token":
		t, err = open[ticket](r.Context(), s, forRefresh, req.Get("refresh_token"))
	default:
		badRequest("unsupported_grant_type", "grant_type must be authorization_code or refresh_token").Write(w)
		return
	}
	var answer tokenAnswer
	if err == nil {
		answer, err = s.exchange(r.Context(), settings, req, t, s.Site.Root(r))
	}
	if err != nil {
		s.refuseGrant(w, r, req, err)
		return
	}
	httpjson.Write(w, rawjson.Marshal(answer))
}

func (s *Server) openCode(ctx context.Context, req tokenRequest) (ticket, error) {
	switch t, err := open[ticket](ctx, s, forCode, req.Get("code")); {
	case err != nil:
		return t, err
	case oauth2.S256ChallengeFromVerifier(req.Get("code_verifier")) != t.Challenge:
		return t, auth.Refusal("the code_verifier does not match the code_challenge")
	case req.Has("redirect_uri") && req.Get("redirect_uri") != t.Redirect:
		return t, auth.Refusal("the redirect_uri is not the one that the code was sent to")
	default:
		return t, nil
	}
}

var errWrongResource = errors.New("the resource is not one that the user agreed to")

// exchange spends a code or a refresh token, and issues the next pair.
func (s *Server) exchange(ctx context.Context, settings *inventory.SSO, req tokenRequest, t ticket, root string) (answer tokenAnswer, err error) {
	var l *Login
	var route string
	err = store.RetryOnConflict(ctx, func() (err error) {
		if l, err = s.find(ctx, settings, t.User, t.Login); err != nil {
			return err
		}
		if err := req.checkClient(l); err != nil {
			return err
		}
		if route = l.Route; req.Get("resource") != "" {
			route = routeOf(req.Get("resource"), root)
		}
		if route != l.Route && !strings.HasPrefix(route, l.Route+"/") {
			return errWrongResource
		}
		return s.spend(ctx, settings, l, t)
	})
	if err == nil && t.Generation > 0 {
		err = s.recheck(ctx, settings, l, t)
	}
	if err == nil {
		if err = s.admit(ctx, l); auth.IsRefusal(err) { // its token is spent, so the client cannot go on anyway
			err = cmp.Or(s.end(ctx, l, err.Error()), err)
		}
	}
	if err != nil {
		return answer, err
	}
	g, lifetime := l.grant(), min(settings.AccessLifetime, time.Until(l.Expires))
	g.Route, g.Expires = route, time.Now().Add(lifetime).UTC()
	answer = tokenAnswer{Type: "Bearer", ExpiresIn: int(math.Ceil(lifetime.Seconds()))}
	if answer.Access, err = browser.Seal(ctx, s.Site, forAccess, g, g.Expires); err != nil {
		return answer, err
	}
	answer.Refresh, err = browser.Seal(ctx, s.Site, forRefresh, ticket{User: l.User, Login: l.ID, Generation: l.Generation, Key: t.Key}, l.Expires)
	return answer, err
}

// spend uses a ticket up, with one compare-and-swap. One that comes twice has
// been copied, and nobody can tell which holder is the client, so the login ends.
func (s *Server) spend(ctx context.Context, settings *inventory.SSO, l *Login, t ticket) error {
	if t.Generation != l.Generation {
		return cmp.Or(s.end(ctx, l, "a code or refresh token was used twice"), error(auth.Refusal("it was used before, so the login has been ended: sign in again")))
	}
	l.Generation, l.Renewed, l.Expires = l.Generation+1, time.Now().UTC(), l.Created.Add(settings.LoginLifetime)
	return s.Store.put(ctx, l)
}

func (s *Server) refuseGrant(w http.ResponseWriter, r *http.Request, req tokenRequest, err error) {
	// A client that is told this registers again, where it would otherwise send its user to an error page.
	if auth.IsRefusal(err) && req.Has("refresh_token") && (errors.Is(err, errEnded) || errors.Is(err, errExpired)) && !isDocumentID(req.client) {
		if _, lookup := s.Store.client(r.Context(), req.client); errors.Is(lookup, store.ErrNotFound) {
			badRequest("invalid_client", "the client's registration has expired: register again").Write(w)
			return
		}
	}
	switch {
	case errors.Is(err, errWrongSecret):
		w.Header().Set("WWW-Authenticate", `Basic realm="toolfab"`)
		httpjson.Fail(http.StatusUnauthorized, "invalid_client", "%v", err).Write(w)
	case errors.Is(err, errWrongResource):
		badRequest("invalid_target", "%v", err).Write(w)
	case auth.IsRefusal(err):
		badRequest("invalid_grant", "%v", err).Write(w)
	default:
		s.unavailable(r, err).Write(w)
	}
}

// serveRevocation ends the whole login of either kind of token. By RFC 7009,
// a token that is already useless is no error.
func (s *Server) serveRevocation(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	req, failure := readTokenRequest(r)
	if failure != nil {
		failure.Write(w)
		return
	}
	ctx := r.Context()
	t, err := open[ticket](ctx, s, forRefresh, req.Get("token"))
	if auth.IsRefusal(err) {
		var g grant
		g, err = open[grant](ctx, s, forAccess, req.Get("token"))
		t = ticket{User: g.User, Login: g.Login}
	}
	var l *Login
	if err == nil {
		l, err = s.find(ctx, settings, t.User, t.Login)
	}
	if auth.IsRefusal(err) {
		return
	}
	if err == nil {
		err = req.checkClient(l)
	}
	if err == nil {
		err = s.end(ctx, l, "its client revoked it")
	}
	if err != nil {
		s.refuseGrant(w, r, req, err)
	}
}

const maxOpened = 10_000

// An openedAccess is an access token as it reads under certain settings.
type openedAccess struct {
	auth.Holder
	expires  time.Time
	settings *inventory.SSO
}

// Access reads an access token, with no request to the broker once the gateway has the key.
func (s *Server) Access(ctx context.Context, token string) (auth.Holder, error) {
	digest, settings := sha256.Sum256([]byte(token)), s.settings()
	s.mu.RLock()
	a := s.opened[digest]
	s.mu.RUnlock()
	if a == nil || a.settings != settings {
		g, err := open[grant](ctx, s, forAccess, token)
		if err != nil {
			return auth.Holder{}, err
		}
		a = &openedAccess{expires: g.Expires, settings: settings}
		if a.Holder, err = s.holder(g); err != nil {
			return auth.Holder{}, err
		}
		s.mu.Lock()
		if s.opened == nil || len(s.opened) >= maxOpened {
			s.opened = map[[sha256.Size]byte]*openedAccess{}
		}
		s.opened[digest] = a
		s.mu.Unlock()
	}
	if !time.Now().Before(a.expires) {
		return auth.Holder{}, errExpired
	}
	return a.Holder, nil
}
