package inventory

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
)

// Gateway says how services are published.
type Gateway struct {
	Listen    string   `yaml:"listen"`
	PublicURL string   `yaml:"public_url"`
	TLS       *KeyPair `yaml:"tls"`
	// Hosts are the names, besides that of PublicURL, that the gateway answers to.
	Hosts []string `yaml:"hosts"`
	// Origins are the web pages, besides its own, that may call the gateway.
	Origins []string `yaml:"origins"`
	Naming  string   `yaml:"naming" enum:"norfab,short"`
	MaxName int      `yaml:"max_name"`
	// Schemas is the form in which MCP clients get input schemas. Empty means original.
	Schemas string `yaml:"schemas" enum:"original,portable"`

	// Search lists search_tools, call_tool and the Pinned tools in place of all.
	Search  bool      `yaml:"search"`
	Pinned  Selection `yaml:"pinned"`
	Ranking Ranking   `yaml:"ranking"`
	Results Results   `yaml:"results"`
	Tasks   Tasks     `yaml:"tasks"`

	// Scripts adds run_script, under [ScriptLimits].
	Scripts bool `yaml:"scripts"`

	Toolsets map[string]Toolset `yaml:"toolsets"`
	// CredentialKeys encrypt users' credentials in the broker: the first encrypts,
	// and any decrypts. With none, the state folder of an embedded broker has one.
	CredentialKeys []string `yaml:"credential_keys" inv:"secret"`

	Auth     Auth     `yaml:"auth"`
	Tools    Rules    `yaml:"tools"`
	Approval Approval `yaml:"approval"`
	Audit    Audit    `yaml:"audit"`
}

// Ranking is what search draws on besides the tools' own words.
type Ranking struct {
	// Model is the folder of a model2vec model.
	Model string `yaml:"model" inv:"path,filled"`
	// Learn remembers which tool a search led to.
	Learn bool `yaml:"learn"`
}

// A KeyPair names the files of a server's certificate. It has no ca, since
// clients sign in with tokens and not with certificates.
type KeyPair struct {
	Cert string `yaml:"cert" inv:"path,required,filled"`
	Key  string `yaml:"key" inv:"path,private,required,filled"`
}

// Root is the gateway's URL as clients know it, with no /mcp: public_url, or else own.
func (g *Gateway) Root(own string) string {
	return cmp.Or(strings.TrimSuffix(strings.TrimSuffix(g.PublicURL, "/"), "/mcp"), own)
}

// RootFor is Root for the sender of a request, whose Host the gateway has checked.
func (g *Gateway) RootFor(r *http.Request) string {
	if r.TLS != nil {
		return g.Root("https://" + r.Host)
	}
	return g.Root("http://" + r.Host)
}

// minName leaves room for the hash that keeps shortened names apart.
const minName = 16

const minKey = 32

// KeyFile is the state folder's own key for users' credentials. No backup has it.
const KeyFile = "credentials.key"

func (g *Gateway) check() error {
	for _, rule := range g.Tools.Policy {
		if rule.Action == Approve && !g.Auth.Enabled() {
			return rule.At.Errorf("an approve rule needs sign-in, to tell the caller from the approver: set gateway.auth.tokens, gateway.auth.sso or gateway.auth.oidc")
		}
	}
	if slices.ContainsFunc(g.CredentialKeys, func(key string) bool { return len(key) < minKey }) {
		return fault("credential_keys", "each needs at least %d random characters, as from openssl rand -hex 32", minKey)
	}
	if g.MaxName < minName {
		return fault("max_name", "must be at least %d", minName)
	}
	if err := names.CheckHosts(g.Hosts); err != nil {
		return fault("hosts", "%v", err)
	}
	if err := names.CheckOrigins(g.Origins); err != nil {
		return fault("origins", "%v", err)
	}
	return cmp.Or(checkAddress("listen", g.Listen), checkURL("public_url", g.PublicURL))
}

// Results bounds the results that limits with keep: true store.
type Results struct {
	Expire time.Duration `yaml:"expire" inv:"positive"`
	// MaxSize is for all of them together.
	MaxSize Size `yaml:"max_size" inv:"positive"`
}

// Tasks says which calls are handed back as MCP tasks.
type Tasks struct {
	// After is how long a call runs before it becomes one, if nothing says
	// that its tool is slow.
	After time.Duration `yaml:"after" inv:"positive"`
	// MaxOpen bounds one user's unfinished tasks from one gateway.
	MaxOpen   int       `yaml:"max_open" inv:"positive"`
	Forbidden Selection `yaml:"forbidden"`
	Required  Selection `yaml:"required"`
	Optional  Selection `yaml:"optional"`
}
