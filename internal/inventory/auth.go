package inventory

import (
	"net/netip"
	"net/url"
	"time"
)

// Auth says how callers sign in.
type Auth struct {
	Tokens bool  `yaml:"tokens"`
	OIDC   *OIDC `yaml:"oidc"`
	// Admins are the groups that may see what every caller does.
	Admins []string `yaml:"admins"`
	// MetricsToken is a bearer token that opens /metrics and nothing else.
	MetricsToken string `yaml:"metrics_token" inv:"secret,filled"`
	// AllowAnonymous lets a gateway with no sign-in listen beyond loopback.
	AllowAnonymous bool `yaml:"allow_anonymous"`
}

// Enabled reports whether callers must sign in.
func (a Auth) Enabled() bool { return a.Tokens || a.OIDC != nil }

func (a *Auth) check() error {
	if a.AllowAnonymous && a.Enabled() {
		return fault("allow_anonymous", "is for a gateway with no sign-in: remove it, or remove tokens and oidc")
	}
	return nil
}

// OIDC names the provider whose access tokens are accepted.
type OIDC struct {
	Issuer   string `yaml:"issuer" inv:"required,filled"`
	Audience string `yaml:"audience" inv:"required,filled"`
	// The claims may be dotted paths, as in realm_access.roles.
	UserClaim   string `yaml:"user_claim" inv:"filled"`
	GroupsClaim string `yaml:"groups_claim" inv:"filled"`
	// Scopes are what clients are told to ask the provider for.
	Scopes []string `yaml:"scopes"`
}

func (o *OIDC) setDefaults() { o.UserClaim, o.GroupsClaim = "sub", "groups" }

func (o *OIDC) check() error {
	if err := checkURL("issuer", o.Issuer); err != nil {
		return err
	}
	if u, _ := url.Parse(o.Issuer); u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		return fault("issuer", "must start with https://, or anyone on the path could forge its keys")
	}
	return nil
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
	File      string `yaml:"file" inv:"path"`
	Arguments bool   `yaml:"arguments"`
	MaxSize   Size   `yaml:"max_size" inv:"positive"`
	MaxFiles  int    `yaml:"max_files" inv:"positive"`
}

func (a *Audit) check() error {
	if a.File != "" && a.Output != "file" {
		return fault("file", "is not written when output is %s: remove one of them", a.Output)
	}
	return nil
}
