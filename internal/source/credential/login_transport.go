package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/toolfab/toolfab/internal/base/secret"
)

// A SignInError means that a server refused a request, which did not run, and
// that only a new sign-in can help.
type SignInError struct {
	// Target is what to give to toolfab login.
	Target string
	// Challenge holds the server's WWW-Authenticate headers.
	Challenge []string
	// MoreScope means that the login is good, but does not allow enough.
	MoreScope bool
	hadLogin  bool
}

func (e *SignInError) Error() string {
	login := shellquote.Join("toolfab", "login", e.Target)
	switch {
	case e.MoreScope:
		return fmt.Sprintf("the server wants wider permissions (403): run `%s --scope %s`", login, shellquote.Join(e.parameter("scope")))
	case e.hadLogin:
		return fmt.Sprintf("the login has expired or was revoked (401): run `%s` again, as the user who runs this program", login)
	}
	return fmt.Sprintf("the server asks you to sign in (401): run `%s`, with `--token -` if you have a token", login)
}

// parameter returns one parameter of the server's Bearer challenge, or "". The error may be nil.
func (e *SignInError) parameter(name string) string {
	if e == nil {
		return ""
	}
	challenges, _ := oauthex.ParseWWWAuthenticate(e.Challenge)
	for _, c := range challenges {
		if strings.EqualFold(c.Scheme, "Bearer") && c.Params[name] != "" {
			return c.Params[name]
		}
	}
	return ""
}

// NeedsSignIn lets a client that knows nothing of OAuth recognise the error.
func (*SignInError) NeedsSignIn() bool { return true }

// LoginTransport returns a wrapper that adds the stored login for a server to
// requests, and renews it as needed. It never asks a person: where one must sign
// in, the error is a [*SignInError] that names target, or the address if that is
// empty. Requests that have an Authorization header pass untouched.
//
// Entry is the editor's entry that the server comes from, or empty.
// Send it only requests for the server's own origin.
func LoginTransport(address, entry, target string) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return &loginTransport{next: next, store: storeFor(address, entry), target: cmp.Or(target, canonical(address))}
	}
}

// Anonymous is a [Transport] that has no login.
func Anonymous(next http.RoundTripper) http.RoundTripper { return &loginTransport{next: next} }

type loginTransport struct {
	next    http.RoundTripper
	store   store
	target  string
	current atomic.Pointer[grant]
}

func (t *loginTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Authorization") != "" {
		return t.next.RoundTrip(req)
	}
	g, fresh, err := t.grant(req.Context())
	if err != nil {
		return nil, err
	}
	resp, err := t.send(req, g)
	if err == nil && resp.StatusCode == http.StatusUnauthorized && !fresh && (req.Body == nil || req.GetBody != nil) {
		resp, err = t.retry(req, resp, g)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	refusal := &SignInError{Target: t.target, Challenge: resp.Header.Values("Www-Authenticate"), hadLogin: g.AccessToken != ""}
	refusal.MoreScope = resp.StatusCode == http.StatusForbidden && refusal.parameter("error") == "insufficient_scope"
	if resp.StatusCode != http.StatusUnauthorized && !refusal.MoreScope {
		renewed := cmp.Or(t.current.Load(), &g) // a retry sends another token
		return secret.NewScrubber(secret.Hidden, secret.ShortestCredential, g.AccessToken, renewed.AccessToken).Refusal(resp)
	}
	resp.Body.Close()
	t.current.Store(nil) // the next request looks for a new login
	rememberRefusal(t.store.key.Name, refusal)
	return nil, refusal
}

func (t *loginTransport) send(req *http.Request, g grant) (*http.Response, error) {
	if g.AccessToken != "" {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+g.AccessToken)
		secret.SentIn(req.Context()).Add(true, g.AccessToken)
	}
	return t.next.RoundTrip(req)
}

// retry repeats a refused request if another token can be had.
func (t *loginTransport) retry(req *http.Request, refused *http.Response, used grant) (*http.Response, error) {
	g, err := t.renew(req.Context(), used)
	if err == nil && g.AccessToken == used.AccessToken {
		return refused, nil
	}
	refused.Body.Close()
	req = req.Clone(req.Context())
	if err == nil && req.Body != nil {
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, err
	}
	return t.send(req, g)
}

// grant returns the login to use, and whether it has just tried to renew it.
func (t *loginTransport) grant(ctx context.Context) (g grant, fresh bool, err error) {
	if current := t.current.Load(); current != nil {
		g = *current
	} else if g, err = t.store.inUse().load(ctx); err != nil {
		return g, false, err
	} else {
		t.current.Store(new(g))
	}
	if g.Expiry.IsZero() || time.Until(g.Expiry) > secret.ExpiryMargin || !g.renewable() {
		return g, false, nil
	}
	renewed, err := t.renew(ctx, g)
	if err != nil && time.Now().Before(g.Expiry) {
		return g, true, nil
	}
	return renewed, true, err
}

// renew replaces a grant with the one that another process has stored since,
// or else refreshes it. It returns the same one if nothing can be done.
func (t *loginTransport) renew(ctx context.Context, stale grant) (grant, error) {
	s := t.store.inUse()
	if r, err := s.record(); r == nil {
		return stale, err
	}
	g, err := secret.Refresh(ctx, logins{}, s.key, stale.AccessToken, func(ctx context.Context, g *grant) error {
		if !g.renewable() {
			return nil
		}
		if err := g.fetch(ctx); err != nil {
			return fmt.Errorf("cannot renew the login, which is kept for the next try: %w", err)
		}
		return nil
	})
	if errors.Is(err, errRevoked) {
		return stale, nil
	} else if err != nil {
		return stale, err
	}
	t.current.Store(g)
	return *g, nil
}
