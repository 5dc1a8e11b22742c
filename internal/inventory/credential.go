package inventory

// The types of a [Credential].
const (
	APIKey            = "api_key"
	Bearer            = "bearer"
	Basic             = "basic"
	ClientCredentials = "client_credentials"
	Login             = "login"
	NoCredential      = "none"
)

// SignIn is a service's auth key: how it signs in to what is behind it.
type SignIn struct {
	Credential `yaml:",inline"`
	// Schemes has a credential for each of an OpenAPI document's security schemes.
	Schemes map[string]Credential `yaml:"schemes"`
}

// A Credential is a secret and the way to send it.
type Credential struct {
	// Type may be left to the other keys, or to an OpenAPI document.
	Type string `yaml:"type" enum:"api_key,bearer,basic,client_credentials,login,none"`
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
}

// Given reports whether there is a secret to send.
func (c Credential) Given() bool { return c.Secret != "" || c.PerUser }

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
	}
	return checkURL("token_url", c.TokenURL)
}

func (s *Service) checkAuth() error {
	auth := s.Auth
	if auth == nil {
		return nil
	}
	for name, c := range auth.Schemes {
		if !c.Given() {
			return fault("auth", "the scheme %q needs a secret, or per_user: true", name)
		}
	}
	switch {
	case s.Command != "" || s.Commands != nil:
		return fault("auth", "is for services that speak HTTP: pass a program its secrets in env")
	case auth.Type == "" && !auth.Given() && len(auth.Schemes) == 0:
		return fault("auth", "needs a secret, per_user: true or a type")
	case auth.Type == Login && (s.OpenAPI != "" || s.GraphQL != ""):
		return fault("auth", "toolfab login signs in only to MCP servers: give a secret")
	case auth.PerUser && s.Isolation == "shared":
		return fault("isolation", "cannot be shared when each user has their own credential: remove this key")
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
