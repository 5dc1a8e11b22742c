package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolfab/toolfab/internal/base/oauth"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// requestTime bounds a request to an OAuth server.
const requestTime = 15 * time.Second

// A grant is a user's tokens, with the client that they were issued to. The
// refresh token goes only to the endpoint that it came from.
type grant struct {
	Client  service.OAuthClient `json:"client"`
	Access  string              `json:"access"`
	Refresh string              `json:"refresh,omitempty"`
	// Expires and Renew are zero for a token whose end is not known.
	Expires time.Time `json:"expires,omitzero"`
	Renew   time.Time `json:"renew,omitzero"`
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

// errEnded means that only connecting again can help.
var errEnded = errors.New("the OAuth server has refused the grant")

// checkEndpoints refuses addresses where a password or a token would travel in the clear.
func checkEndpoints(c service.OAuthClient) error {
	for _, address := range []string{c.AuthURL, c.TokenURL, cmp.Or(c.RevocationURL, c.TokenURL)} {
		if u, err := url.Parse(address); err != nil || u.Scheme != "https" && (u.Scheme != "http" || !inventory.IsLoopback(u.Hostname())) {
			return fmt.Errorf("the OAuth server's address %.200q must start with https://", address)
		}
	}
	return nil
}

// consentURL is where a user agrees to connect.
func consentURL(c service.OAuthClient, state, verifier string) string {
	config := oauth2.Config{ClientID: c.ID, RedirectURL: c.RedirectURI, Scopes: c.Scopes, Endpoint: oauth2.Endpoint{AuthURL: c.AuthURL}}
	return oauth.ConsentURL(config, c.Resource, c.Params, state, verifier)
}

// oauthClient follows no redirect, as its requests hold secrets.
func oauthClient() *http.Client {
	return &http.Client{Timeout: requestTime, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// fetch gets tokens for a form that has its own grant_type.
func (g *grant) fetch(ctx context.Context, form url.Values) error {
	c := g.Client
	config := clientcredentials.Config{ClientID: c.ID, ClientSecret: c.Secret, TokenURL: c.TokenURL, Scopes: c.Scopes, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if c.Basic && c.Secret != "" {
		config.AuthStyle = oauth2.AuthStyleInHeader
	}
	if c.Resource != "" {
		form.Set("resource", c.Resource)
	}
	token, scopes, err := oauth.Token(context.WithValue(ctx, oauth2.HTTPClient, oauthClient()), config)
	if err != nil {
		return tokenError(err)
	}
	g.Client.Scopes = scopes // a refresh may ask for no more than was granted
	g.Access, g.Refresh, g.Expires, g.Renew = token.AccessToken, cmp.Or(token.RefreshToken, g.Refresh), token.Expiry.UTC(), time.Time{}
	if !g.Expires.IsZero() { // early, so that the token outlasts the call that it is lent for
		g.Renew = g.Expires.Add(-min(time.Until(g.Expires)/4, 5*time.Minute))
	}
	return nil
}

// errClient means that the fault is in the inventory, and not in the user's grant.
var errClient = errors.New("the OAuth server has refused the client: the operator must check the client_id and secret of the service's auth")

// tokenError leaves out the body of an answer, which may repeat a secret.
func tokenError(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return fmt.Errorf("the OAuth server gave no token: %.200s", err.Error())
	}
	switch status, code := answer.Response.StatusCode, answer.ErrorCode; {
	case code == "invalid_client" || code == "unauthorized_client" || code == "incorrect_client_credentials" || code == "" && status == http.StatusUnauthorized:
		return errClient
	case code == "invalid_grant" || code == "bad_refresh_token" || code == "" && status == http.StatusBadRequest:
		return errEnded
	}
	return fmt.Errorf("the OAuth server answered %d %.40s", answer.Response.StatusCode, answer.ErrorCode)
}

// revoke asks the OAuth server to end the grant, if it has a way (RFC 7009).
func (g *grant) revoke(ctx context.Context) error {
	c := g.Client
	if c.RevocationURL == "" {
		return nil
	}
	form, basic := url.Values{"token": {cmp.Or(g.Refresh, g.Access)}}, c.Basic && c.Secret != ""
	if !basic {
		form.Set("client_id", c.ID)
	}
	if !basic && c.Secret != "" {
		form.Set("client_secret", c.Secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if basic {
		req.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.Secret))
	}
	resp, err := oauthClient().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the OAuth server answered %d", resp.StatusCode)
	}
	return nil
}
