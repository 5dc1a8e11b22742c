// Package auth tells who sent a request, by a bearer token or an OIDC access token.
package auth

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// TokenVariable is the environment variable that holds a user's own token.
const TokenVariable = "TOOLFAB_TOKEN"

// errNoToken means that sign-in is on and a request has no bearer token.
var errNoToken = errors.New("sign-in is required: send the header Authorization: Bearer TOKEN")

var errNoMetricsToken = errors.New("the request lacks the token for the metrics")

// An Authenticator is safe for concurrent use.
type Authenticator struct {
	tokens   *Tokens
	log      quietLog
	settings atomic.Pointer[settings]
}

type settings struct {
	inventory.Gateway
	verifier *verifier
	// byGroup means that some rule depends on the caller's groups.
	byGroup bool
	warned  atomic.Bool // of a token with no groups claim
}

// New makes an authenticator. The store may be nil if tokens are never turned on.
func New(gateway inventory.Gateway, tokens *Tokens, log *slog.Logger) *Authenticator {
	a := &Authenticator{tokens: tokens, log: quietLog{log: log, kinds: map[string]*allowance{}}}
	a.settings.Store(new(settings))
	a.Reload(gateway)
	return a
}

// Reload puts new settings in force.
func (a *Authenticator) Reload(gateway inventory.Gateway) {
	old, next := a.settings.Load(), &settings{Gateway: gateway, byGroup: gateway.Tools.NamesGroups()}
	if config := gateway.Auth.OIDC; reflect.DeepEqual(config, old.Auth.OIDC) {
		next.verifier = old.verifier
	} else if config != nil {
		next.verifier = newVerifier(*config)
	}
	a.settings.Store(next)
}

// Enabled reports whether callers must sign in.
func (a *Authenticator) Enabled() bool { return a.settings.Load().Auth.Enabled() }

// IsAdmin reports whether a caller is in one of the groups of auth.admins.
func (a *Authenticator) IsAdmin(c service.Caller) bool {
	return inventory.Among(c, nil, a.settings.Load().Auth.Admins)
}

// Identify names the holder of a token. With sign-in off, anyone is anonymous.
func (a *Authenticator) Identify(ctx context.Context, bearer string) (service.Caller, error) {
	return a.identify(ctx, bearer, "")
}

func (a *Authenticator) identify(ctx context.Context, bearer, audienceSuffix string) (service.Caller, error) {
	switch s := a.settings.Load(); {
	case !s.Auth.Enabled():
		return service.Caller{}, nil
	case bearer == "":
		return service.Caller{}, errNoToken
	case s.verifier != nil && (!s.Auth.Tokens || strings.HasPrefix(bearer, "ey") && strings.Count(bearer, ".") == 2):
		return a.verify(ctx, s, bearer, audienceSuffix)
	}
	info, err := a.tokens.Use(ctx, bearer)
	return service.Caller{User: info.User, Groups: info.Groups, ByToken: true}, err
}

const errGroupsLeftOut = invalidJWT("the provider left the user's groups out of the token, and rules depend on them: have it send only the groups assigned to this application")

// verify refuses a token whose groups are unknown, which would escape each rule that restricts a group.
func (a *Authenticator) verify(ctx context.Context, s *settings, bearer, audienceSuffix string) (service.Caller, error) {
	h, err := s.verifier.Verify(ctx, bearer, audienceSuffix)
	switch {
	case err != nil || !s.byGroup:
	case h.groupsLeftOut:
		return service.Caller{}, errGroupsLeftOut
	case h.groupsAbsent && !s.warned.Swap(true):
		a.log.log.Warn("a token has no groups claim, so no rule that names groups applies to its user: check gateway.auth.oidc.groups_claim",
			"user", h.User, "claim", s.Auth.OIDC.GroupsClaim)
	}
	return h.Caller, err
}

// isRefusal reports whether an error is the caller's, rather than a failure to check.
func isRefusal(err error) bool {
	_, invalid := errors.AsType[invalidJWT](err)
	return invalid || errors.Is(err, errNoToken) || errors.Is(err, errUnknownToken) || errors.Is(err, errExpiredToken)
}

const (
	recheckEvery = 250 * time.Millisecond
	// maxUnchecked is how long a stream outlasts the last check of its token.
	maxUnchecked = 30 * time.Second
)

// While returns a context that also ends when a token stops being accepted, or
// can no longer be checked. The parent must end in time, as a goroutine watches until then.
func (a *Authenticator) While(ctx context.Context, bearer string) context.Context {
	return a.while(ctx, bearer, "")
}

func (a *Authenticator) while(ctx context.Context, bearer, audienceSuffix string) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		checked := time.Now()
		for ticks := time.Tick(recheckEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if _, err := a.identify(ctx, bearer, audienceSuffix); err == nil {
					checked = time.Now()
				} else if isRefusal(err) || time.Since(checked) > maxUnchecked {
					cancel(err)
				}
			}
		}
	}()
	return ctx
}

// CheckExposure refuses to serve other machines with no sign-in, unless the
// inventory says that this is meant.
func CheckExposure(address string, settings inventory.Auth) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil || inventory.IsLoopback(host) || settings.Enabled() || settings.AllowAnonymous {
		return nil //nolint:nilerr // listening reports a wrong address better
	}
	return fmt.Errorf("listening on %s with no sign-in would let anyone who can reach it call every tool: "+
		"set gateway.auth.tokens or gateway.auth.oidc, or else gateway.auth.allow_anonymous: true", address)
}

// MetadataPath is where RFC 9728 has a resource's metadata. The resource's own
// path may follow it.
const MetadataPath = "/.well-known/oauth-protected-resource"

const realm = `Bearer realm="toolfab"`

// authenticate names a request's sender. Only its Authorization header counts:
// a token in a URL would end up in logs.
func (a *Authenticator) authenticate(r *http.Request) (service.Caller, error) {
	return a.identify(r.Context(), bearerOf(r), audienceSuffix(r))
}

func bearerOf(r *http.Request) string {
	if values := r.Header["Authorization"]; len(values) == 1 {
		if scheme, bearer, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(bearer)
		}
	}
	return ""
}

// audienceSuffix lets a token that was issued for /mcp/<service> work there alone.
func audienceSuffix(r *http.Request) string {
	if suffix, ok := strings.CutPrefix(r.URL.Path, "/mcp"); ok {
		return suffix
	}
	return ""
}

// SignIn names a request's sender, or answers it with a refusal. It ties the
// context of a stream to its token, so that deleting the token ends the stream.
func (a *Authenticator) SignIn(w http.ResponseWriter, r *http.Request) (service.Caller, bool) {
	caller, err := a.authenticate(r)
	if err != nil {
		a.refuse(w, r, err)
		return service.Caller{}, false
	}
	if caller.User != "" && (r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen") {
		*r = *r.WithContext(a.while(r.Context(), bearerOf(r), audienceSuffix(r)))
	}
	return caller, true
}

func (a *Authenticator) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if !isRefusal(err) {
		if r.Context().Err() == nil {
			a.log.write(r.Context(), slog.LevelError, "unchecked", "cannot check a token", slog.Any("error", err))
		}
		w.Header().Set("Retry-After", "2")
		httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "the token cannot be checked just now: the gateway's log says why").Write(w)
		return
	}
	a.logRefusal(r, err)
	code, challenge := "unauthorized", realm
	if !errors.Is(err, errNoToken) {
		code = "invalid_token"
		challenge += fmt.Sprintf(`, error="invalid_token", error_description=%q`, err)
	}
	if s := a.settings.Load(); s.Auth.OIDC != nil {
		path := "/mcp"
		if strings.HasPrefix(r.URL.Path, path) {
			path = r.URL.EscapedPath()
		}
		challenge += fmt.Sprintf(`, resource_metadata=%q`, s.RootFor(r)+MetadataPath+path)
		if scopes := s.Auth.OIDC.Scopes; len(scopes) > 0 {
			challenge += fmt.Sprintf(`, scope=%q`, strings.Join(scopes, " "))
		}
	}
	w.Header().Set("WWW-Authenticate", challenge)
	httpjson.Fail(http.StatusUnauthorized, code, "%v", err).Write(w)
}

// logRefusal names the route and not the path, in which a client may have put its token.
func (a *Authenticator) logRefusal(r *http.Request, reason error) {
	a.log.write(r.Context(), slog.LevelWarn, reason.Error(), "refused a sign-in",
		slog.Any("reason", reason), slog.String("from", r.RemoteAddr), slog.String("route", r.Pattern))
}

// ServeMetadata answers at [MetadataPath] and below, if OIDC is on.
func (a *Authenticator) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	s, path := a.settings.Load(), strings.TrimPrefix(r.URL.EscapedPath(), MetadataPath)
	if s.Auth.OIDC == nil || path != "" && path != "/mcp" && !strings.HasPrefix(path, "/mcp/") {
		http.NotFound(w, r)
		return
	}
	if path == "" {
		path = "/mcp"
	}
	httpjson.Write(w, rawjson.Marshal(struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{s.RootFor(r) + path, []string{s.Auth.OIDC.Issuer}, []string{"header"}, s.Auth.OIDC.Scopes}))
}

// MetricsPath is the one route that auth.metrics_token opens.
const MetricsPath = "/metrics"

// IsScrape reports whether a request is for the metrics, and has their token.
func (a *Authenticator) IsScrape(r *http.Request) bool {
	token := a.settings.Load().Auth.MetricsToken
	return r.URL.Path == MetricsPath && token != "" && subtle.ConstantTimeCompare([]byte(bearerOf(r)), []byte(token)) == 1
}

// GuardMetrics shows the metrics, which name hidden services too, only to scrapers
// and admins. Loopback is not trusted, as a proxy's requests come from there.
func (a *Authenticator) GuardMetrics(metrics http.Handler) http.Handler {
	const advice = "the metrics need the header Authorization: Bearer TOKEN, with gateway.auth.metrics_token or an admin's token"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch settings := a.settings.Load().Auth; {
		case a.IsScrape(r), !settings.Enabled() && settings.MetricsToken == "":
			metrics.ServeHTTP(w, r)
		case !settings.Enabled() || bearerOf(r) == "":
			a.logRefusal(r, errNoMetricsToken)
			w.Header().Set("WWW-Authenticate", realm)
			httpjson.Fail(http.StatusUnauthorized, "unauthorized", advice).Write(w)
		default:
			if caller, err := a.authenticate(r); err != nil {
				a.refuse(w, r, err)
			} else if a.IsAdmin(caller) {
				metrics.ServeHTTP(w, r)
			} else {
				httpjson.Fail(http.StatusForbidden, "forbidden", advice).Write(w)
			}
		}
	})
}
