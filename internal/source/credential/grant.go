package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolfab/toolfab/internal/base/oauth"
)

var errRevoked = errors.New("the authorization server refused the credentials")

// A grant is what one sign-in yields, and what is needed to renew it.
type grant struct {
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`

	Issuer       string           `json:"issuer,omitempty"`
	TokenURL     string           `json:"token_url,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style,omitempty"`
	Resource     string           `json:"resource,omitempty"`
	Scopes       []string         `json:"scopes,omitempty"`
	ClientID     string           `json:"client_id,omitempty"`
	ClientSecret string           `json:"client_secret,omitempty"`
	// Preset means that the user named the client, and RedirectURI is as they gave it.
	Preset            bool   `json:"preset,omitempty"`
	RedirectURI       string `json:"redirect_uri,omitempty"`
	ClientCredentials bool   `json:"client_credentials,omitempty"`
	// Lenient and Params are as the user gave them, for the next sign-in.
	Lenient bool              `json:"lenient,omitempty"`
	Params  map[string]string `json:"params,omitempty"`
}

func (g *grant) renewable() bool { return g.RefreshToken != "" || g.ClientCredentials }

// fetch gets a new access token, by the refresh token or the client's secret.
func (g *grant) fetch(ctx context.Context) error {
	if !g.ClientCredentials {
		return g.redeem(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.RefreshToken}})
	}
	form := url.Values{}
	for name, value := range g.Params {
		if name != "resource" {
			form.Set(name, value)
		}
	}
	return g.redeem(ctx, form)
}

// redeem takes the tokens that the token endpoint gives for a form.
func (g *grant) redeem(ctx context.Context, form url.Values) error {
	config := clientcredentials.Config{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret,
		TokenURL: g.TokenURL, AuthStyle: g.AuthStyle, Scopes: g.Scopes, EndpointParams: form,
	}
	if g.Resource != "" {
		config.EndpointParams.Set("resource", g.Resource)
	}
	client := newClient()
	defer client.CloseIdleConnections()
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: client.Timeout, Transport: sameOrigin{client.Transport}})
	token, scopes, err := oauth.Token(ctx, config)
	if err != nil {
		return tokenError(err)
	}
	g.AccessToken, g.Expiry, g.Scopes = token.AccessToken, token.Expiry.UTC(), scopes
	g.RefreshToken = cmp.Or(token.RefreshToken, g.RefreshToken)
	return nil
}

// tokenError leaves out the body of a token endpoint's answer, which may echo a
// secret, and hides network errors from callers who would blame the MCP server.
func tokenError(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return errors.New(err.Error())
	}
	status := answer.Response.StatusCode
	if status == http.StatusBadRequest || status == http.StatusUnauthorized || answer.ErrorCode == "invalid_grant" {
		return fmt.Errorf("%w (%s)", errRevoked, cmp.Or(answer.ErrorCode, answer.Response.Status))
	}
	return fmt.Errorf("the token endpoint answered %s %s", answer.Response.Status, answer.ErrorCode)
}

// newClient makes the client for authorization servers. Its own dialer tells
// the SDK to allow those on a private network, as a company's often is.
func newClient() *http.Client {
	return &http.Client{
		Timeout:   30 * time.Second,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: new(net.Dialer).DialContext, ForceAttemptHTTP2: true},
	}
}

// sameOrigin stops a token request, whose form holds secrets, from being
// redirected to another origin.
type sameOrigin struct{ next http.RoundTripper }

func (t sameOrigin) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode/100 != 3 {
		return resp, err
	}
	if to, err := req.URL.Parse(resp.Header.Get("Location")); err != nil || to.Scheme != req.URL.Scheme || to.Host != req.URL.Host {
		resp.Body.Close()
		return nil, errors.New("the token endpoint redirects to another origin, where credentials must not follow")
	}
	return resp, nil
}
