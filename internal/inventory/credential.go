package inventory

import (
	"cmp"
	"strings"
)

// The types of a [Credential].
const (
	APIKey            = "api_key"
	Bearer            = "bearer"
	Basic             = "basic"
	ClientCredentials = "client_credentials"
	OAuth             = "oauth"
	Login             = "login"
	NoCredential      = "none"
)

// SignIn is a service's auth key: how it signs in to what is behind it.
type SignIn struct {
	Credential `yaml:",inline"`
	// Schemes has a credential for each of an OpenAPI document's security schemes.
	Schemes map[string]Credential `yaml:"schemes"`
	// Env is the variable in which a program gets its user's secret.
	Env string `yaml:"env"`
}

// A Credential is a secret and the way to send it.
type Credential struct {
	// Type may be left to the other keys, or to an OpenAPI document.
	Type string `yaml:"type" enum:"api_key,bearer,basic,client_credentials,oauth,login,none"`
	// Secret is the key, token, password or client secret. With PerUser it
	// serves only to list the tools.
	Secret  string `yaml:"secret" inv:"secret,filled"`
	PerUser bool   `yaml:"per_user"`

	Header string `yaml:"header"`
	Prefix string `yaml:"prefix"`
	Query  string `yaml:"query"`
	Cookie string `yaml:"cookie"`

	Username string `yaml:"username"`

	TokenURL string            `yaml:"token_url"`
	ClientID string            `yaml:"client_id"`
	Scopes   []string          `yaml:"scopes"`
	Params   map[string]string `yaml:"params" inv:"secret"`

	// AuthorizationURL and TokenURL replace what an OAuth server publishes.
	AuthorizationURL string `yaml:"authorization_url"`
	// Lenient accepts an OAuth server whose metadata names another issuer, or omits PKCE.
	Lenient bool `yaml:"lenient"`
}

// Given reports whether there is a secret to send.
func (c Credential) Given() bool { return c.Secret != "" || c.Personal() }

// Personal reports whether each user has their own.
func (c Credential) Personal() bool { return c.PerUser || c.Type == OAuth }

// Placed reports whether an API key's place in a request is given.
func (c Credential) Placed() bool { return c.Header+c.Prefix+c.Query+c.Cookie != "" }

// implied lists the types that the keys belong to.
func (c Credential) implied() (types []string) {
	if c.Placed() {
		types = append(types, APIKey)
	}
	if c.Username != "" {
		types = append(types, Basic)
	}
	if c.AuthorizationURL != "" || c.Lenient || c.Type == OAuth {
		return append(types, OAuth)
	}
	if c.TokenURL+c.ClientID != "" || len(c.Scopes)+len(c.Params) > 0 {
		types = append(types, ClientCredentials)
	}
	return types
}

// check also settles the type, where the keys imply one.
func (c *Credential) check() error {
	for _, implied := range c.implied() {
		if c.Type != "" && c.Type != implied {
			return fault("type", "is %s, but there are keys of the type %s: keep one", c.Type, implied)
		}
		c.Type = implied
	}
	secretless := c.Type == Login || c.Type == NoCredential
	switch header := c.Header+c.Prefix != ""; {
	case secretless && c.Given():
		return fault("type", "%s takes neither secret nor per_user", c.Type)
	case !secretless && c.Type != "" && !c.Given():
		return fault("secret", "is missing: give one, or set per_user: true")
	case header && c.Query+c.Cookie != "", c.Query != "" && c.Cookie != "":
		return fault("header", "a key goes in one place: keep header, query or cookie")
	case c.Type == ClientCredentials && c.ClientID == "":
		return fault("client_id", "is missing")
	case c.Type == OAuth:
		return c.checkOAuth()
	}
	return checkURL("token_url", c.TokenURL)
}

func (c *Credential) checkOAuth() error {
	for _, name := range []string{"client_id", "redirect_uri", "response_type", "state", "code_challenge", "code_challenge_method"} {
		if _, given := c.Params[name]; given {
			return fault("params", "cannot set %s, which the flow sets itself", name)
		}
	}
	switch {
	case c.PerUser:
		return fault("per_user", "is for secrets: with oauth each user has their own account already, so remove it")
	case (c.AuthorizationURL == "") != (c.TokenURL == ""):
		return fault("authorization_url", "and token_url go together: give both, or neither")
	case c.ClientID == "" && c.Secret+c.TokenURL != "":
		return fault("client_id", "is missing")
	}
	return cmp.Or(checkURL("authorization_url", c.AuthorizationURL), checkURL("token_url", c.TokenURL))
}

// checkEnv holds the auth of a program to per_user and env.
func (s *Service) checkEnv() error {
	switch auth := s.Auth; {
	case s.Command+s.Server == "" && s.Commands == nil:
		return fault("auth", "env is for a program: for a URL, say where the secret goes with header, query or cookie")
	case !auth.PerUser || auth.Env == "" || auth.Type != "" || len(auth.Schemes) > 0:
		return fault("auth", "of a program takes per_user: true and env: NAME, and else is for services that speak HTTP: pass a program its other secrets in env")
	case strings.ContainsFunc(auth.Env, func(r rune) bool { return !isNameChar(r) }):
		return fault("auth", "env is the name of a variable, such as API_KEY")
	case s.Commands != nil && auth.Secret != "":
		return fault("auth", "secret would only list the tools, which tasks does already: remove it")
	}
	return nil
}

func (s *Service) checkAuth() error {
	auth := s.Auth
	if auth == nil {
		return nil
	}
	for name, c := range auth.Schemes {
		if c.Type == OAuth {
			return fault("auth", "type: oauth goes directly under auth, and not under the scheme %q", name)
		}
		if !c.Given() {
			return fault("auth", "the scheme %q needs a secret, or per_user: true", name)
		}
	}
	switch {
	case auth.Personal() && s.Isolation == "shared":
		return fault("isolation", "cannot be shared when each user has their own credential: remove this key")
	case s.Command != "" || s.Commands != nil || auth.Env != "":
		return s.checkEnv()
	case auth.Type == "" && !auth.Given() && len(auth.Schemes) == 0:
		return fault("auth", "needs a secret, per_user: true or a type")
	case auth.Type == Login && (s.OpenAPI != "" || s.GraphQL != ""):
		return fault("auth", "toolfab login signs in only to MCP servers: give a secret")
	case s.OpenAPI != "":
		return nil // the document says the rest
	case len(auth.Schemes) > 0:
		return fault("auth", "only an openapi service has schemes")
	case auth.Type == APIKey && !auth.Placed():
		return fault("auth", "say where the key goes, with header, query or cookie")
	case auth.Type == ClientCredentials && auth.TokenURL == "":
		return fault("auth", "client credentials need a token_url")
	}
	return nil
}
