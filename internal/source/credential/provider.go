package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Provider finds the OAuth server of a service, from the worker that can reach
// it. Gateways run the flows and keep the tokens.
type Provider struct {
	settings inventory.Credential
	address  string
	mcp      bool

	documented atomic.Pointer[Documented]
	last       atomic.Pointer[description]
}

// Documented is what an OpenAPI document says about signing in. Any of it may be empty.
type Documented struct{ Server, AuthURL, TokenURL, MetadataURL string }

// Document takes what the service's document says. The provider may be nil.
func (p *Provider) Document(d Documented) {
	if p != nil {
		p.documented.Store(&d)
	}
}

type description struct {
	client service.OAuthClient
	found  time.Time
}

// describedFor spares the OAuth server a new registration for each user.
const describedFor = 10 * time.Minute

func (p *Provider) describe(ctx context.Context, asked service.OAuthClient) (service.OAuthClient, error) {
	if p == nil {
		return asked, errors.New("the service's auth is not of the type oauth")
	}
	s := p.settings
	c := service.OAuthClient{RedirectURI: asked.RedirectURI, ID: s.ClientID, Secret: s.Secret, Scopes: s.Scopes, Params: s.Params, AuthURL: s.AuthorizationURL, TokenURL: s.TokenURL}
	if c.RedirectURI == "" {
		return service.OAuthClient{ID: c.ID, Secret: c.Secret}, nil
	}
	if last := p.last.Load(); last != nil && last.client.RedirectURI == c.RedirectURI && time.Since(last.found) < describedFor {
		return last.client, nil
	}
	client := newClient()
	defer client.CloseIdleConnections()
	if err := p.discover(ctx, client, &c); err != nil {
		return asked, err
	}
	if resource, given := s.Params["resource"]; given { // an empty one is for servers that refuse it
		c.Resource = resource
	}
	p.last.Store(&description{c, time.Now()})
	return c, nil
}

const giveEndpoints = "give auth an authorization_url and a token_url"

func (p *Provider) discover(ctx context.Context, client *http.Client, c *service.OAuthClient) error {
	doc := cmp.Or(p.documented.Load(), new(Documented))
	if c.AuthURL == "" && doc.AuthURL != "" && doc.TokenURL != "" {
		c.AuthURL, c.TokenURL = doc.AuthURL, doc.TokenURL
	}
	var m serverMetadata
	if c.AuthURL == "" {
		var err error
		if m, err = p.metadata(ctx, client, doc, c); errors.Is(err, errNoMetadata) {
			return fmt.Errorf("%w: %s", err, giveEndpoints)
		} else if err != nil {
			return err
		}
		if m.AuthURL == "" {
			return errors.New("the OAuth server's metadata has no authorization endpoint: " + giveEndpoints)
		}
		c.Issuer, c.SendsIssuer, c.AuthURL, c.TokenURL, c.RevocationURL = m.Issuer, m.SendsIssuer, m.AuthURL, m.TokenURL, m.RevocationURL
		c.Basic = !slices.Contains(m.AuthMethods, secretInForm)
		if p.settings.Scopes == nil {
			c.Scopes = m.lasting(c.Scopes)
		}
	}
	if c.ID != "" {
		return nil
	}
	made, err := m.register(ctx, client, c.RedirectURI, "", c.Scopes)
	if err != nil {
		return fmt.Errorf("%w: register one there with the redirect URI %s, and give auth its client_id and secret", err, c.RedirectURI)
	}
	c.ID, c.Secret, c.Basic, c.Scopes = made.id, made.secret, made.style == oauth2.AuthStyleInHeader, made.scopes
	return nil
}

// metadata finds the service's OAuth server, and notes the resource and its scopes in c.
func (p *Provider) metadata(ctx context.Context, client *http.Client, doc *Documented, c *service.OAuthClient) (serverMetadata, error) {
	if doc.MetadataURL != "" {
		return fetchMetadata(ctx, client, doc.MetadataURL)
	}
	address := cmp.Or(doc.Server, p.address)
	if originOf(address) == "" {
		return serverMetadata{}, errors.New("the API's address is not known: " + giveEndpoints)
	}
	refusal := new(SignInError) // an API is sent no MCP messages
	if p.mcp {
		refusal = challenge(ctx, client, address, ping)
	}
	r, err := locate(ctx, client, address, refusal)
	if err != nil {
		return serverMetadata{}, err
	}
	if p.mcp || r.foundAt != "" {
		c.Resource = r.Name
	}
	if c.Scopes == nil {
		if c.Scopes = strings.Fields(r.refusal.parameter("scope")); len(c.Scopes) == 0 {
			c.Scopes = r.Scopes
		}
	}
	if err := (reach{}).checkIssuer(ctx, r, public, p.settings.Lenient, "give auth lenient: true"); err != nil {
		return serverMetadata{}, err
	}
	m, err := findMetadata(ctx, client, r.Issuers[0])
	if err != nil || p.settings.Lenient {
		return m, err
	}
	return m, m.check(r.Issuers[0], true, "give auth lenient: true")
}

// originOf is empty for what is no URL.
func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}
