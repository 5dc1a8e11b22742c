package app

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/base/secret"
)

// OAuth2 is the [Integration] that acts for a user who has consented once. It
// refreshes the access token when that expires or is refused, and stores the
// new one. Use it by pointer.
type OAuth2 struct {
	Config oauth2.Config
	// Token holds an [oauth2.Token] as JSON. Give it a Name, and a Store that
	// lasts. Its Value is not used: see [OAuth2.SetToken].
	Token Secret

	refreshes singleflight.Group
}

// Login starts the authorization code flow, with PKCE. Send the user to
// consentURL, then call finish with the query that arrives at the
// configuration's RedirectURL. It stores the token for the caller in its context.
func (o *OAuth2) Login(options ...oauth2.AuthCodeOption) (consentURL string, finish func(ctx context.Context, callback url.Values) error) {
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	options = append([]oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}, options...)
	return o.Config.AuthCodeURL(state, options...), func(ctx context.Context, callback url.Values) error {
		if callback.Get("state") != state {
			return errors.New("the callback belongs to another login: start again")
		}
		if reason := callback.Get("error"); reason != "" {
			return fmt.Errorf("the login was refused: %q", reason)
		}
		ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
		token, err := o.Config.Exchange(forTokens(ctx), callback.Get("code"), oauth2.VerifierOption(verifier))
		if err != nil {
			return tokenError(err)
		}
		return o.SetToken(ctx, token)
	}
}

// SetToken stores a token that was obtained in some other way.
func (o *OAuth2) SetToken(ctx context.Context, token *oauth2.Token) error {
	encoded, err := json.Marshal(token)
	if err != nil {
		return err
	}
	return o.Token.Set(ctx, string(encoded))
}

// Authorize implements [Integration].
func (o *OAuth2) Authorize(req *http.Request) error {
	key, err := o.Token.key(req.Context())
	if err != nil {
		return err
	}
	stored, err := o.Token.store().Get(req.Context(), key)
	if err != nil && !errors.Is(err, ErrNoSecret) {
		return err
	}
	token := parseToken(stored)
	if token.AccessToken+token.RefreshToken == "" {
		return o.Token.missing(key, signInFirst)
	}
	if !token.Valid() {
		token, err = o.refresh(req.Context(), key, token.AccessToken)
	}
	if err == nil {
		token.SetAuthHeader(req)
	}
	return err
}

func (o *OAuth2) renew(refused *http.Request) error {
	key, err := o.Token.key(refused.Context())
	if err == nil {
		_, err = o.refresh(refused.Context(), key, accessToken(refused))
	}
	return err
}

const signInFirst = "sign in to the app first (OAuth2.Login)"

func (o *OAuth2) refresh(ctx context.Context, key StoreKey, spent string) (*oauth2.Token, error) {
	return refreshOnce(ctx, &o.refreshes, o.Token.store(), key, spent, func(ctx context.Context, token *oauth2.Token) error {
		if token.AccessToken+token.RefreshToken == "" {
			return o.Token.missing(key, signInFirst)
		}
		fresh, err := o.Config.TokenSource(forTokens(ctx), &oauth2.Token{RefreshToken: token.RefreshToken}).Token()
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); token.RefreshToken == "" || (ok && refusal.ErrorCode == "invalid_grant") {
			return o.Token.missing(key, "it has expired or was revoked, so sign in to the app again (OAuth2.Login)")
		} else if err != nil {
			return tokenError(err)
		}
		*token = *fresh
		return nil
	})
}

// parseToken returns an empty token for a value that is not one.
func parseToken(stored string) *oauth2.Token {
	var token oauth2.Token
	if json.Unmarshal([]byte(stored), &token) != nil {
		return new(oauth2.Token)
	}
	return &token
}

// refreshOnce shares one [secret.Refresh] among the calls that need it, since a
// store may have no lock. A cancelled call returns at once, and the refresh goes on.
func refreshOnce(ctx context.Context, group *singleflight.Group, store Store, key StoreKey, spent string, fetch func(context.Context, *oauth2.Token) error) (*oauth2.Token, error) {
	results := group.DoChan(key.Name+"\x00"+key.User, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultTimeout)
		defer cancel()
		return secret.Refresh(ctx, tokenStore{store}, secret.Key(key), spent, fetch)
	})
	select {
	case result := <-results:
		return result.Val.(*oauth2.Token), result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// A tokenStore is a [Store] as a [secret.Store]. It uses the store's lock, if there is one.
type tokenStore struct{ Store }

func (s tokenStore) Update(ctx context.Context, key secret.Key, change func(old string) (string, error)) error {
	if locking, ok := s.Store.(interface {
		Update(context.Context, StoreKey, func(string) (string, error)) error
	}); ok {
		return locking.Update(ctx, StoreKey(key), change)
	}
	old, err := s.Get(ctx, StoreKey(key))
	if err != nil && !errors.Is(err, ErrNoSecret) {
		return err
	}
	value, err := change(old)
	if err != nil || value == old {
		return err
	}
	return s.Set(ctx, StoreKey(key), value)
}

func accessToken(req *http.Request) string {
	_, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	return token
}

// tokenError drops the token endpoint's body, which may repeat a secret.
func tokenError(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("the token endpoint answered %d %.40q: check the client's ID, secret and scopes", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	return fmt.Errorf("getting a token: %w", err)
}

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

func (c *ClientCredentials) secret() Secret { return c.ClientSecret }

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
		fresh, err := config.Token(forTokens(ctx))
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
