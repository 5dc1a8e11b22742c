package credential

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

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

func (p *Provider) discover(ctx context.Context, client *http.Client, c *service.OAuthClient) error {
	doc := cmp.Or(p.documented.Load(), new(Documented))
	if c.AuthURL == "" && doc.AuthURL != "" && doc.TokenURL != "" {
		c.AuthURL, c.TokenURL = doc.AuthURL, doc.TokenURL
	}
	var m serverMetadata
	if c.AuthURL == "" {
		var err error
		if m, err = p.metadata(ctx, client, doc, c); err != nil {
			return err
		}
		c.Issuer, c.SendsIssuer, c.AuthURL, c.TokenURL, c.RevocationURL = m.Issuer, m.SendsIssuer, m.AuthURL, m.TokenURL, m.RevocationURL
		c.Basic = !slices.Contains(m.AuthMethods, "client_secret_post")
		if p.settings.Scopes == nil && slices.Contains(m.Scopes, "offline_access") {
			c.Scopes = union(c.Scopes, []string{"offline_access"})
		}
	}
	if c.ID != "" {
		return nil
	}
	return register(ctx, client, m.RegistrationURL, c)
}

// serverMetadata is that of RFC 8414.
type serverMetadata struct {
	Issuer          string   `json:"issuer"`
	AuthURL         string   `json:"authorization_endpoint"`
	TokenURL        string   `json:"token_endpoint"`
	RegistrationURL string   `json:"registration_endpoint"`
	RevocationURL   string   `json:"revocation_endpoint"`
	Scopes          []string `json:"scopes_supported"`
	AuthMethods     []string `json:"token_endpoint_auth_methods_supported"`
	Challenges      []string `json:"code_challenge_methods_supported"`
	SendsIssuer     bool     `json:"authorization_response_iss_parameter_supported"`
}

// metadata finds the service's OAuth server, and notes the resource and its scopes in c.
func (p *Provider) metadata(ctx context.Context, client *http.Client, doc *Documented, c *service.OAuthClient) (serverMetadata, error) {
	if doc.MetadataURL != "" {
		return fetchMetadata(ctx, client, doc.MetadataURL)
	}
	address := cmp.Or(doc.Server, p.address)
	if originOf(address) == "" {
		return serverMetadata{}, errors.New("the API's address is not known: give auth an authorization_url and a token_url")
	}
	refusal := p.challenge(ctx, client)
	r, err := describe(ctx, client, canonical(address), refusal)
	if err != nil {
		return serverMetadata{}, err
	}
	if p.mcp || r.foundAt != "" {
		c.Resource = r.Name
	}
	if c.Scopes == nil {
		if c.Scopes = strings.Fields(refusal.parameter("scope")); len(c.Scopes) == 0 {
			c.Scopes = r.Scopes
		}
	}
	issuer := strings.TrimSuffix(r.Issuers[0], "/")
	origin := originOf(issuer)
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	path := issuer[min(len(origin), len(issuer)):]
	m, err := fetchMetadata(ctx, client, origin+oauth+path, origin+openID+path, issuer+openID, origin+oauth)
	switch {
	case err != nil || p.settings.Lenient:
	case strings.TrimSuffix(m.Issuer, "/") != issuer:
		err = fmt.Errorf("the server names the issuer %q, whose metadata is for %q: if you trust that, give auth lenient: true", issuer, m.Issuer)
	case !slices.Contains(m.Challenges, "S256"):
		err = fmt.Errorf("the issuer %q does not say that it takes PKCE with S256: if it does, give auth lenient: true", issuer)
	}
	return m, err
}

// challenge is how an MCP server refuses a stranger, which may name its metadata.
func (p *Provider) challenge(ctx context.Context, client *http.Client) *SignInError {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.address, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil || !p.mcp {
		return new(SignInError)
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := client.Transport.RoundTrip(req)
	if err != nil {
		return new(SignInError) // the well-known addresses are tried, and say why
	}
	defer resp.Body.Close()
	return &SignInError{Challenge: resp.Header.Values("Www-Authenticate")}
}

// fetchMetadata reads the first of the addresses that has a server's metadata.
func fetchMetadata(ctx context.Context, client *http.Client, addresses ...string) (serverMetadata, error) {
	for _, address := range addresses {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return serverMetadata{}, err
		}
		resp, err := client.Do(req)
		if err != nil {
			return serverMetadata{}, fmt.Errorf("cannot reach the OAuth server: %w", err)
		}
		var m serverMetadata
		err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&m)
		resp.Body.Close()
		if resp.StatusCode == http.StatusOK && err == nil && m.AuthURL != "" && m.TokenURL != "" {
			return m, nil
		}
	}
	return serverMetadata{}, fmt.Errorf("there is no OAuth metadata at %s: give auth an authorization_url and a token_url", addresses[0])
}

// register makes the gateway a client of a server that allows it (RFC 7591).
func register(ctx context.Context, client *http.Client, address string, c *service.OAuthClient) error {
	advice := fmt.Sprintf("register one there with the redirect URI %s, and give auth its client_id and secret", c.RedirectURI)
	if address == "" {
		return errors.New("the OAuth server does not let clients register themselves: " + advice)
	}
	made, err := oauthex.RegisterClient(ctx, address, &oauthex.ClientRegistrationMetadata{
		ClientName: "Toolfab", RedirectURIs: []string{c.RedirectURI}, TokenEndpointAuthMethod: "none",
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, Scope: strings.Join(c.Scopes, " "),
	}, client)
	if err != nil {
		return fmt.Errorf("the OAuth server refused a new client (%.200s): %s", err.Error(), advice)
	}
	c.ID, c.Secret, c.Basic = made.ClientID, made.ClientSecret, made.TokenEndpointAuthMethod == "client_secret_basic"
	return nil
}

// originOf is empty for what is no URL.
func originOf(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}
