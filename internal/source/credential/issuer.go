package credential

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/inventory"
)

// offlineAccess is the scope that asks for a refresh token.
const offlineAccess = "offline_access"

// serverMetadata is what an issuer publishes about itself (RFC 8414).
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

var errNoMetadata = errors.New("there is no OAuth metadata")

// findMetadata tries an issuer's well-known addresses. It prefers a document that
// passes [serverMetadata.check], and leaves it to the caller to refuse any other.
func findMetadata(ctx context.Context, client *http.Client, issuer string) (serverMetadata, error) {
	issuer = strings.TrimSuffix(issuer, "/")
	origin := originOf(issuer)
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	path := issuer[min(len(origin), len(issuer)):]
	var best serverMetadata
	var failure error
	for _, address := range union([]string{origin + oauth + path, origin + openID + path, issuer + openID, origin + oauth}) {
		m, err := fetchMetadata(ctx, client, address)
		switch {
		case err == nil && m.check(issuer, true, "") == nil:
			return m, nil
		case err == nil && (best.TokenURL == "" || m.isFor(issuer) && !best.isFor(issuer)):
			best = m
		case failure == nil || errors.Is(failure, errNoMetadata) && err != nil && !errors.Is(err, errNoMetadata):
			failure = err
		}
	}
	if best.TokenURL == "" {
		return best, failure
	}
	return best, nil
}

// fetchMetadata reads one address. A web page there counts as nothing, since many
// sites answer every unknown path with one.
func fetchMetadata(ctx context.Context, client *http.Client, address string) (serverMetadata, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return serverMetadata{}, err
	}
	resp, err := reach{}.guarded(client).Do(req)
	if err != nil {
		return serverMetadata{}, fmt.Errorf("cannot reach the OAuth server: %w", err)
	}
	defer resp.Body.Close()
	var m serverMetadata
	err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&m)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case resp.StatusCode >= http.StatusInternalServerError:
		return serverMetadata{}, fmt.Errorf("the OAuth server answered %d at %s", resp.StatusCode, address)
	case resp.StatusCode/100 == 3:
		return serverMetadata{}, fmt.Errorf("%w at %s, whose redirect to %.200q is not followed", errNoMetadata, address, resp.Header.Get("Location"))
	case resp.StatusCode != http.StatusOK || err != nil && !mistyped:
		return serverMetadata{}, fmt.Errorf("%w at %s", errNoMetadata, address)
	case mistyped || m.TokenURL == "":
		return serverMetadata{}, fmt.Errorf("the JSON at %s does not match the format of OAuth metadata", address)
	}
	for _, endpoint := range []string{m.TokenURL, m.RegistrationURL, m.RevocationURL} {
		if err := (reach{}).check(ctx, resp.Request.URL.String(), endpoint, public); err != nil {
			return serverMetadata{}, err
		}
	}
	return m, nil
}

func (m serverMetadata) isFor(issuer string) bool {
	return strings.TrimSuffix(m.Issuer, "/") == strings.TrimSuffix(issuer, "/")
}

// check makes the demands of MCP that a user may waive, and optIn says how. Only
// a person's sign-in needs PKCE.
func (m serverMetadata) check(issuer string, person bool, optIn string) error {
	switch {
	case !m.isFor(issuer):
		return fmt.Errorf("the server names the issuer %q, whose metadata is for %q: if you trust that, %s", issuer, m.Issuer, optIn)
	case person && !slices.Contains(m.Challenges, "S256"):
		return fmt.Errorf("the issuer %q does not say that it takes PKCE with S256: if it does, %s", issuer, optIn)
	}
	return nil
}

// checkAddresses refuses those where a secret would travel in the clear, and the
// bare private addresses by which a server could steer requests into our network.
func checkAddresses(addresses ...string) error {
	for _, address := range addresses {
		u, err := url.Parse(address)
		switch {
		case address == "":
			continue
		case err == nil && u.Scheme == "http" && inventory.IsLoopback(u.Hostname()):
			continue
		case err != nil || u.Scheme != "https":
			return fmt.Errorf("the OAuth server's address %.200q must start with https://", address)
		}
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil && !ip.IsLoopback() && (ip.IsPrivate() || !ip.IsGlobalUnicast()) {
			return fmt.Errorf("the OAuth server's address %.200q is a private IP address: it needs a host name", address)
		}
	}
	return nil
}

// lasting adds the scope that asks for a refresh token, if the issuer has it.
func (m serverMetadata) lasting(scopes []string) []string {
	if slices.Contains(m.Scopes, offlineAccess) {
		return union(scopes, []string{offlineAccess})
	}
	return scopes
}

// method is the first of some ways to authenticate a client that the issuer lists, or "".
func (m serverMetadata) method(preferred ...string) string {
	for _, method := range preferred {
		if slices.Contains(m.AuthMethods, method) {
			return method
		}
	}
	return ""
}

const noSecret, secretInForm, secretAsBasic = "none", "client_secret_post", "client_secret_basic"

func styleOf(method string) oauth2.AuthStyle {
	switch method {
	case noSecret, secretInForm:
		return oauth2.AuthStyleInParams
	case secretAsBasic:
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleAutoDetect
}

// A registration is a client that an issuer has made, and the scopes to ask for with it.
type registration struct {
	id, secret string
	style      oauth2.AuthStyle
	scopes     []string
}

// register makes a client at an issuer that allows it (RFC 7591). The scopes
// must be all that will be asked for, as an issuer may refuse any other.
func (m serverMetadata) register(ctx context.Context, client *http.Client, redirectURI, applicationType string, scopes []string) (registration, error) {
	if m.RegistrationURL == "" {
		return registration{}, errors.New("the OAuth server does not let clients register themselves")
	}
	made, err := oauthex.RegisterClient(ctx, m.RegistrationURL, &oauthex.ClientRegistrationMetadata{
		ClientName: "Toolfab", RedirectURIs: []string{redirectURI}, ApplicationType: applicationType,
		TokenEndpointAuthMethod: cmp.Or(m.method(noSecret, secretInForm, secretAsBasic), noSecret),
		GrantTypes:              []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, Scope: strings.Join(scopes, " "),
	}, client)
	if err != nil {
		return registration{}, fmt.Errorf("the OAuth server refused a new client (%.200s)", err.Error())
	}
	if made.Scope != "" && !slices.Contains(strings.Fields(made.Scope), offlineAccess) {
		scopes = slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return scope == offlineAccess })
	}
	method := cmp.Or(made.TokenEndpointAuthMethod, m.method(secretInForm, secretAsBasic))
	return registration{made.ClientID, made.ClientSecret, styleOf(method), scopes}, nil
}
