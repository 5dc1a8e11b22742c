package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/inventory"
)

const (
	// keysFresh is how long a key that the provider has withdrawn may still work.
	keysFresh = 5 * time.Minute
	// keysUsable is how long the last keys serve while the provider is away.
	keysUsable = time.Hour
	// fetchEvery keeps forged tokens from becoming load on the provider.
	fetchEvery   = time.Second
	fetchTimeout = 10 * time.Second
	maxDocument  = 1 << 20
)

// A keySet is the outcome of the last try at fetching the provider's keys.
type keySet struct {
	keys           []jose.JSONWebKey
	fetched, tried time.Time
	err            error
}

// refresh fetches the keys, unless a fetch has begun since the given time.
func (v *verifier) refresh(ctx context.Context, since time.Time) (*keySet, error) {
	select {
	case v.fetching <- struct{}{}:
		defer func() { <-v.fetching }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	set := *v.keys.Load()
	if set.tried.After(since) {
		return &set, nil
	}
	select {
	case <-time.After(fetchEvery - time.Since(set.tried)):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	set.tried = time.Now()
	keys, err := v.fetch(context.WithoutCancel(ctx)) // or callers who leave could start any number
	if set.err = err; err == nil {
		set.keys, set.fetched = keys, set.tried
	}
	v.keys.Store(&set)
	return &set, nil
}

func (v *verifier) fetch(ctx context.Context) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var provider struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := getJSON(ctx, strings.TrimSuffix(v.config.Issuer, "/")+"/.well-known/openid-configuration", &provider); err != nil {
		return nil, err
	}
	if !v.isIssuer(provider.Issuer) {
		return nil, fmt.Errorf("the provider calls itself %.200q: set gateway.auth.oidc.issuer to that", provider.Issuer)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(ctx, provider.Keys, &set); err != nil {
		return nil, err
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys { // a key of an unknown kind costs only itself
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, *key)
		}
	}
	return keys, nil
}

func secure(u *url.URL) error {
	if u.Scheme != "https" && !inventory.IsLoopback(u.Hostname()) {
		return fmt.Errorf("%s is not https", u.Redacted())
	}
	return nil
}

func getJSON[Document any](ctx context.Context, address string, doc *Document) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		err = secure(req.URL)
	}
	if err != nil {
		return err
	}
	req.Close = true
	client := http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 5 {
			return errors.New("too many redirects")
		}
		return secure(next.URL)
	}}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", address, resp.StatusCode)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(doc); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	return nil
}
