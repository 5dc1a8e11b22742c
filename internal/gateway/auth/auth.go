// Package auth tells who sent a request, by a bearer token, an OIDC access token
// or a single sign-on login, and keeps out users who are disabled.
package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// TokenVariable is the environment variable that holds a user's own token.
const TokenVariable = "TOOLFAB_TOKEN"

// errNoToken means that sign-in is on and a request has no bearer token.
var errNoToken = errors.New("sign-in is required: send the header Authorization: Bearer TOKEN")

var errNoMetricsToken = errors.New("the request lacks the token for the metrics")

// A Refusal is the reason that a token is not accepted. It quotes nothing from
// the token. Any other error means that the token could not be checked.
type Refusal string

func (e Refusal) Error() string { return string(e) }

// A Holder is who a token names, before [Authenticator.Admit] has judged them.
type Holder struct {
	service.Caller
	// Issued is when the token or its login began, if that is known.
	Issued time.Time
	// Login is the id of a single sign-on login.
	Login string
	// Routes are the paths that the token opens, with all below them. Nil opens every route.
	Routes []string

	// groupsAbsent means that the token lacks the groups claim, and
	// groupsLeftOut that it also says there are some, as when they do not fit.
	// groupsUnreadable means that the claim holds something, but no name.
	groupsAbsent, groupsLeftOut, groupsUnreadable bool
}

// Logins tells who holds what single sign-on has issued.
type Logins interface {
	// Access reads an access token.
	Access(ctx context.Context, token string) (Holder, error)
	// Session reads a browser's cookie, and returns the zero holder if there is none.
	Session(r *http.Request) (Holder, error)
}

// ConsoleHeader must come with a request that relies on the browser's cookie.
// A page on another site cannot send the two together.
const ConsoleHeader = "Toolfab-Console"

// An Authenticator is safe for concurrent use.
type Authenticator struct {
	// Set Gate and Logins before the first request. Both are nil with no broker.
	Gate   *Gate
	Logins Logins

	tokens   *Tokens
	log      quietLog
	settings atomic.Pointer[settings]
}

type settings struct {
	inventory.Gateway
	verifier *verifier // of oidc's access tokens
	idTokens *verifier // of sso's provider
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
	keepKeys := func(v *verifier, config inventory.OIDC) *verifier {
		if v != nil && reflect.DeepEqual(v.config, config) {
			return v
		}
		return newVerifier(config)
	}
	if c := gateway.Auth.OIDC; c != nil {
		next.verifier = keepKeys(old.verifier, inventory.OIDC{Provider: c.Provider, Audience: c.Audience, AudienceClaim: c.AudienceClaim})
	}
	if c := gateway.Auth.SSO; c != nil {
		next.idTokens = keepKeys(old.idTokens, inventory.OIDC{Provider: c.Provider, Audience: []string{c.ClientID}})
	}
	a.settings.Store(next)
}

// Settings are those in force.
func (a *Authenticator) Settings() *inventory.Gateway { return &a.settings.Load().Gateway }

// Enabled reports whether callers must sign in.
func (a *Authenticator) Enabled() bool { return a.settings.Load().Auth.Enabled() }

// IsAdmin reports whether a caller is in one of the groups of auth.admins.
func (a *Authenticator) IsAdmin(c service.Caller) bool {
	return inventory.Among(c, nil, a.settings.Load().Auth.Admins)
}

// Identify names the holder of a token that is used for MCP. With sign-in off, anyone is anonymous.
func (a *Authenticator) Identify(ctx context.Context, bearer string) (service.Caller, error) {
	return a.IdentifyAt(ctx, bearer, "/mcp")
}

// IdentifyAt is Identify for the route with the given path.
func (a *Authenticator) IdentifyAt(ctx context.Context, bearer, path string) (service.Caller, error) {
	s := a.settings.Load()
	var h Holder
	var err error
	var require inventory.Requirement
	switch isJOSE, dots := strings.HasPrefix(bearer, "ey"), strings.Count(bearer, "."); {
	case !s.Auth.Enabled():
		return service.Caller{}, nil
	case bearer == "":
		return service.Caller{}, errNoToken
	case s.Auth.SSO != nil && isJOSE && dots == 4:
		require = s.Auth.SSO.Requirement
		h, err = a.Logins.Access(ctx, bearer)
	case s.verifier != nil && (!s.Auth.Tokens && s.Auth.SSO == nil || isJOSE && dots == 2):
		require = s.Auth.OIDC.Requirement
		h, err = s.verifier.Verify(ctx, bearer, audienceSuffix(path))
	default:
		h, require, err = a.useStored(ctx, s, bearer)
	}
	if err != nil {
		return service.Caller{}, err
	}
	opens := func(route string) bool {
		below, ok := strings.CutPrefix(path, route)
		return ok && (below == "" || below[0] == '/')
	}
	if h.Routes != nil && !slices.ContainsFunc(h.Routes, opens) {
		return service.Caller{}, Refusal("the token is for another audience: it does not open this route")
	}
	return a.admit(ctx, s, h, require)
}

// useStored reads a token that the operator made, or a user in the console.
func (a *Authenticator) useStored(ctx context.Context, s *settings, bearer string) (h Holder, require inventory.Requirement, err error) {
	info, err := a.tokens.Use(ctx, bearer)
	switch sso := s.Auth.SSO; {
	case err != nil:
		return h, require, err
	case info.Own == nil && s.Auth.Tokens:
		return Holder{Caller: service.Caller{User: info.User, Groups: info.Groups, ByToken: true}, Issued: info.Created}, require, nil
	case info.Own == nil || sso == nil:
		return h, require, errUnknownToken
	case time.Since(info.Created) >= sso.TokenLifetime: // which may have been lowered since
		return h, require, errExpiredToken
	}
	h, err = a.Recall(info.User, info.Own.Claims)
	if h.Issued, h.ByToken = info.Created, true; !info.Own.Approves {
		h.Routes = []string{"/mcp", "/api"}
	}
	return h, s.Auth.SSO.Requirement, err
}

const errNoSSO = Refusal("single sign-on has been turned off")

// ReadIDToken checks an ID token from the provider of single sign-on.
func (a *Authenticator) ReadIDToken(ctx context.Context, token string) (Holder, error) {
	v := a.settings.Load().idTokens
	if v == nil {
		return Holder{}, errNoSSO
	}
	return v.Verify(ctx, token, "")
}

// Recall names a user by the claims of an ID token that was checked earlier.
func (a *Authenticator) Recall(user string, claims json.RawMessage) (Holder, error) {
	v := a.settings.Load().idTokens
	if v == nil {
		return Holder{}, errNoSSO
	}
	id, err := v.read(claims)
	if err != nil {
		return Holder{}, err
	}
	if id.User != user || !sameIssuer(id.claims.Issuer, v.config.Issuer) {
		return Holder{}, Refusal("the gateway's sign-in settings have changed: sign in again")
	}
	id.Client = "" // the claims name the gateway
	return id.Holder, nil
}

// Admit judges someone who came by single sign-on, by the settings in force.
func (a *Authenticator) Admit(ctx context.Context, h Holder) (service.Caller, error) {
	s := a.settings.Load()
	if s.Auth.SSO == nil {
		return service.Caller{}, errNoSSO
	}
	return a.admit(ctx, s, h, s.Auth.SSO.Requirement)
}

const (
	errGroupsLeftOut    = Refusal("the provider left the user's groups out of the token, and rules depend on them: have it send only the groups assigned to this application")
	errGroupsUnreadable = Refusal("the token's groups claim is not a list of names, and rules depend on groups: the operator must set groups_claim to a claim that is")
	errRequirement      = Refusal("the user does not meet the gateway's condition for signing in (require): ask its operator")
)

// admit also refuses a token whose groups are unknown, which would escape each rule that restricts a group.
func (a *Authenticator) admit(ctx context.Context, s *settings, h Holder, require inventory.Requirement) (service.Caller, error) {
	if err := a.Gate.Admit(ctx, h.User, h.Issued, h.Login); err != nil {
		return service.Caller{}, err
	}
	c := require.Condition
	switch {
	case !s.byGroup && (c == nil || !c.Reads.Groups):
	case h.groupsLeftOut:
		return service.Caller{}, errGroupsLeftOut
	case h.groupsUnreadable:
		return service.Caller{}, errGroupsUnreadable
	case h.groupsAbsent && !s.warned.Swap(true):
		a.log.log.Warn("a token has no groups claim, so no rule that names groups applies to its user: check groups_claim under gateway.auth", "user", h.User)
	}
	if c != nil {
		holds, err := c.Holds(&condition.Input{Caller: h.Caller, Now: time.Now()})
		if err != nil {
			a.log.write(ctx, slog.LevelWarn, "require", "the condition in require failed, so its user is refused", slog.String("user", h.User), slog.Any("error", err))
		}
		if !holds {
			return service.Caller{}, errRequirement
		}
	}
	return h.Caller, nil
}

// IsRefusal reports whether an error is the caller's, rather than a failure to check.
func IsRefusal(err error) bool {
	_, invalid := errors.AsType[Refusal](err)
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
	return a.while(ctx, bearer, "/mcp")
}

func (a *Authenticator) while(ctx context.Context, bearer, path string) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		checked := time.Now()
		for ticks := time.Tick(recheckEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if _, err := a.IdentifyAt(ctx, bearer, path); err == nil {
					checked = time.Now()
				} else if IsRefusal(err) || time.Since(checked) > maxUnchecked {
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
		"set gateway.auth.tokens, gateway.auth.sso or gateway.auth.oidc, or else gateway.auth.allow_anonymous: true", address)
}

// MetadataPath is where RFC 9728 has a resource's metadata. The resource's own
// path may follow it.
const MetadataPath = "/.well-known/oauth-protected-resource"

const realm = `Bearer realm="toolfab"`

// authenticate names a request's sender, by its Authorization header or the
// console's cookie. A token in a URL would end up in logs.
func (a *Authenticator) authenticate(r *http.Request) (service.Caller, error) {
	bearer := bearerOf(r)
	if bearer == "" && r.Header.Get(ConsoleHeader) != "" && a.settings.Load().Auth.SSO != nil {
		if h, err := a.Logins.Session(r); err != nil {
			return service.Caller{}, err
		} else if h.User != "" {
			return a.Admit(r.Context(), h)
		}
	}
	return a.IdentifyAt(r.Context(), bearer, r.URL.Path)
}

// HasToken reports whether a request has a bearer token.
func HasToken(r *http.Request) bool { return bearerOf(r) != "" }

func bearerOf(r *http.Request) string {
	if values := r.Header["Authorization"]; len(values) == 1 {
		if scheme, bearer, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(bearer)
		}
	}
	return ""
}

// audienceSuffix lets a token that was issued for /mcp/<service> work there alone.
func audienceSuffix(path string) string {
	if suffix, ok := strings.CutPrefix(path, "/mcp"); ok {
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
	if caller.User != "" && HasToken(r) && (r.Method == http.MethodGet || r.Header.Get("Mcp-Method") == "subscriptions/listen") {
		*r = *r.WithContext(a.while(r.Context(), bearerOf(r), r.URL.Path))
	}
	return caller, true
}

func (a *Authenticator) refuse(w http.ResponseWriter, r *http.Request, err error) {
	if !IsRefusal(err) {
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
	if s := a.settings.Load(); s.Auth.SSO != nil || s.Auth.OIDC != nil {
		path := "/mcp"
		if strings.HasPrefix(r.URL.Path, path) {
			path = r.URL.EscapedPath()
		} else if s.Auth.SSO != nil && strings.HasPrefix(r.URL.Path, "/api/") {
			path = "/api"
		}
		challenge += fmt.Sprintf(`, resource_metadata=%q`, s.RootFor(r)+MetadataPath+path)
		if scopes := s.scopes(); len(scopes) > 0 {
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

// scopes are what clients must ask for. The gateway's own tokens have none.
func (s *settings) scopes() []string {
	if s.Auth.SSO != nil {
		return nil
	}
	return s.Auth.OIDC.Scopes
}

// ServeMetadata answers at [MetadataPath] and below, if sso or oidc is on.
func (a *Authenticator) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	s, path := a.settings.Load(), cmp.Or(strings.TrimPrefix(r.URL.EscapedPath(), MetadataPath), "/mcp")
	var server string
	switch isMCP := path == "/mcp" || strings.HasPrefix(path, "/mcp/"); {
	case s.Auth.SSO != nil && (isMCP || path == "/api"):
		server = s.RootFor(r)
	case s.Auth.OIDC != nil && isMCP:
		server = s.verifier.issuer(r.Context())
	default:
		http.NotFound(w, r)
		return
	}
	httpjson.Write(w, rawjson.Marshal(struct {
		Resource string   `json:"resource"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{s.RootFor(r) + path, []string{server}, []string{"header"}, s.scopes()}))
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
