package inventory

import (
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/condition"
)

// Auth says how callers sign in.
type Auth struct {
	Tokens bool  `yaml:"tokens"`
	SSO    *SSO  `yaml:"sso" inv:"filled"`
	OIDC   *OIDC `yaml:"oidc"`
	// Admins are the groups that may see what every caller does.
	Admins []string `yaml:"admins"`
	// MetricsToken is a bearer token that opens /metrics and nothing else.
	MetricsToken string `yaml:"metrics_token" inv:"secret,filled"`
	// AllowAnonymous lets a gateway with no sign-in listen beyond loopback.
	AllowAnonymous bool `yaml:"allow_anonymous"`
}

// Enabled reports whether callers must sign in.
func (a Auth) Enabled() bool { return a.Tokens || a.SSO != nil || a.OIDC != nil }

func (a *Auth) check() error {
	if a.AllowAnonymous && a.Enabled() {
		return fault("allow_anonymous", "is for a gateway with no sign-in: remove it, or remove tokens, sso and oidc")
	}
	return nil
}

// A Provider is an OpenID Connect provider, and how to read its tokens.
type Provider struct {
	Issuer string `yaml:"issuer" inv:"required,filled"`
	// The claims may be dotted paths, as in realm_access.roles.
	UserClaim   string `yaml:"user_claim" inv:"filled"`
	GroupsClaim string `yaml:"groups_claim" inv:"filled"`
}

func (p *Provider) check() error {
	if err := checkURL("issuer", p.Issuer); err != nil {
		return err
	}
	if u, _ := url.Parse(p.Issuer); u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		return fault("issuer", "must start with https://, or anyone on the path could forge its keys")
	}
	return nil
}

// A Requirement is a condition that everyone who signs in must meet.
type Requirement struct {
	Require string `yaml:"require" inv:"filled,literal,condition"`
	// Condition is nil if there is none.
	Condition *condition.Condition `yaml:"-" json:"-"`
}

func (r *Requirement) compile(c *condition.Compiler) (err error) {
	if r.Require == "" {
		return nil
	}
	if r.Condition, err = c.Compile(r.Require); err != nil {
		return fault("require", "%w", err)
	}
	if reads := r.Condition.Reads; reads.Tool || reads.Args || reads.Hosts {
		return fault("require", "is checked before any call, so it sees only user and now: put the rest in a policy rule")
	}
	return nil
}

// OIDC names the provider whose access tokens are accepted.
type OIDC struct {
	Provider    `yaml:",inline"`
	Requirement `yaml:",inline"`
	// A token must have one of Audience in its AudienceClaim, which is aud if empty.
	Audience      []string `yaml:"audience" inv:"required,filled"`
	AudienceClaim string   `yaml:"audience_claim" inv:"filled"`
	// Scopes are what clients are told to ask the provider for.
	Scopes []string `yaml:"scopes"`
}

func (o *OIDC) setDefaults() { o.UserClaim, o.GroupsClaim = "sub", "groups" }

func (o *OIDC) check() error {
	if slices.Contains(o.Audience, "") {
		return fault("audience", "has an empty entry: remove it")
	}
	return o.Provider.check()
}

// SSO makes the gateway its clients' authorization server, and itself one client of a provider.
type SSO struct {
	Provider    `yaml:",inline"`
	Requirement `yaml:",inline"`
	ClientID    string `yaml:"client_id" inv:"required,filled"`
	Secret      string `yaml:"secret" inv:"secret,filled"`
	// Scopes, if empty, are the usual ones that the provider offers.
	Scopes []string `yaml:"scopes" inv:"filled"`
	// Params are added to the sign-in request. An empty one is left out of it.
	Params map[string]string `yaml:"params"`
	// ClientDocuments lets a client name itself by the URL of its metadata.
	ClientDocuments bool `yaml:"client_documents"`

	AccessLifetime time.Duration `yaml:"access_lifetime" inv:"positive"`
	LoginLifetime  time.Duration `yaml:"login_lifetime" inv:"positive"`
	// TokenLifetime bounds the tokens that users make in the console. Zero allows none.
	TokenLifetime time.Duration `yaml:"token_lifetime"`
}

// The longest that an access token and a login may last.
const (
	MaxAccess = time.Hour
	MaxLogin  = 90 * 24 * time.Hour
)

func (s *SSO) setDefaults() {
	s.UserClaim, s.GroupsClaim, s.ClientDocuments = "sub", "groups", true
	s.AccessLifetime, s.LoginLifetime, s.TokenLifetime = 15*time.Minute, 7*24*time.Hour, 30*24*time.Hour
}

func (s *SSO) check() error {
	for _, name := range []string{"client_id", "redirect_uri", "response_type", "response_mode", "scope", "state", "nonce", "code_challenge", "code_challenge_method"} {
		if _, set := s.Params[name]; set {
			return fault("params", "cannot set %s, which the gateway sets itself", name)
		}
	}
	switch {
	case s.AccessLifetime > MaxAccess:
		return fault("access_lifetime", "can be at most 1h")
	case s.LoginLifetime > MaxLogin:
		return fault("login_lifetime", "can be at most 90d")
	}
	return s.Provider.check()
}

// IsLoopback reports whether a host's name or address is this machine alone.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// Approval sets how held calls wait.
type Approval struct {
	Webhook string        `yaml:"webhook" inv:"secret"`
	Expire  time.Duration `yaml:"expire" inv:"positive"`
	// Wait is how long a client that takes no tasks is kept waiting. Zero is no limit.
	Wait time.Duration `yaml:"wait" inv:"positive"`
}

// MaxApproval is the longest that a call may be held.
const MaxApproval = 7 * 24 * time.Hour

func (a *Approval) check() error {
	if a.Expire > MaxApproval {
		return fault("expire", "can be at most 7d")
	}
	return checkURL("webhook", a.Webhook)
}

// Audit says where calls are recorded.
type Audit struct {
	Output string `yaml:"output" enum:"file,stdout,none"`
	// File is empty for audit.jsonl in the state folder.
	File      string `yaml:"file" inv:"path,private"`
	Arguments bool   `yaml:"arguments"`
	Errors    bool   `yaml:"errors"`
	MaxSize   Size   `yaml:"max_size" inv:"positive"`
	MaxFiles  int    `yaml:"max_files" inv:"positive"`
}

func (a *Audit) check() error {
	if a.File != "" && a.Output != "file" {
		return fault("file", "is not written when output is %s: remove one of them", a.Output)
	}
	return nil
}
