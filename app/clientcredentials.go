package app

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

// maxTokens bounds the cache, which has an entry for each user's secret.
const maxTokens = 4096

// ClientCredentials is the [Integration] for OAuth 2 between two programs. It
// holds the access token in memory until it expires or is refused. Use it by
// pointer.
type ClientCredentials struct {
	TokenURL     string
	ClientID     string
	ClientSecret Secret
	Scopes       []string
	// Params are further parameters of the token request, such as audience.
	Params url.Values

	fetches singleflight.Group
	tokens  MemoryStore // by client secret
	fetched atomic.Int64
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
	clientSecret, err := c.ClientSecret.Get(ctx)
	if err != nil {
		return nil, err
	}
	key := StoreKey{Name: clientSecret}
	stored, _ := c.tokens.Get(ctx, key) // if there is none, it is fetched
	if token := parseToken(stored); !token.Valid() {
		spent = token.AccessToken
	} else if token.AccessToken != spent {
		return token, nil
	}
	return refreshOnce(ctx, &c.fetches, &c.tokens, key, spent, func(ctx context.Context, token *oauth2.Token) error {
		config := clientcredentials.Config{ClientID: c.ClientID, ClientSecret: clientSecret, TokenURL: c.TokenURL, Scopes: c.Scopes, EndpointParams: c.Params}
		fresh, err := config.Token(ctx)
		if err != nil {
			return tokenError(err)
		}
		if c.fetched.Add(1)%maxTokens == 0 {
			c.tokens.secrets.Clear()
		}
		*token = *fresh
		return nil
	})
}
