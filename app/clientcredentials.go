package app

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

// maxTokens bounds the cache, which has an entry for each user's secret.
const maxTokens = 4096

// ClientCredentials is the [Integration] for OAuth 2 between two programs. It
// keeps the access token in memory until it expires or is refused. Use it by
// pointer.
type ClientCredentials struct {
	TokenURL     string
	ClientID     string
	ClientSecret Secret
	Scopes       []string
	// Params are further parameters of the token request, such as audience.
	Params url.Values

	fetches singleflight.Group
	mu      sync.Mutex
	tokens  map[string]*oauth2.Token // by client secret
}

// Authorize implements [Integration].
func (c *ClientCredentials) Authorize(req *http.Request) error {
	token, err := c.token(req.Context(), "")
	if err == nil {
		token.SetAuthHeader(req)
	}
	return err
}

func (c *ClientCredentials) renew(refused *http.Request) error {
	_, err := c.token(refused.Context(), accessToken(refused))
	return err
}

// token returns a valid token other than the spent one.
func (c *ClientCredentials) token(ctx context.Context, spent string) (*oauth2.Token, error) {
	secret, err := c.ClientSecret.Get(ctx)
	if err != nil {
		return nil, err
	}
	if token := c.cached(secret, spent); token != nil {
		return token, nil
	}
	return once(ctx, &c.fetches, secret, func(ctx context.Context) (*oauth2.Token, error) {
		if token := c.cached(secret, spent); token != nil {
			return token, nil
		}
		config := clientcredentials.Config{ClientID: c.ClientID, ClientSecret: secret, TokenURL: c.TokenURL, Scopes: c.Scopes, EndpointParams: c.Params}
		token, err := config.Token(ctx)
		if err != nil {
			return nil, tokenError(err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.tokens == nil || len(c.tokens) >= maxTokens {
			c.tokens = map[string]*oauth2.Token{}
		}
		c.tokens[secret] = token
		return token, nil
	})
}

func (c *ClientCredentials) cached(secret, spent string) *oauth2.Token {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token := c.tokens[secret]; token.Valid() && token.AccessToken != spent {
		return token
	}
	return nil
}
