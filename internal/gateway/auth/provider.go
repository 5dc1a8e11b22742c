package auth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/inventory"
)

const maxDocument = 1 << 20

// Metadata is what a provider says of itself.
type Metadata struct {
	Issuer        string   `json:"issuer"`
	Keys          string   `json:"jwks_uri"`
	Authorization string   `json:"authorization_endpoint"`
	Token         string   `json:"token_endpoint"`
	Scopes        []string `json:"scopes_supported"`
	ClientAuth    []string `json:"token_endpoint_auth_methods_supported"`
}

// CheckSignIn says why a gateway could not send people to the provider.
func (m Metadata) CheckSignIn() error {
	for _, endpoint := range []string{m.Authorization, m.Token} {
		u, err := url.Parse(endpoint)
		if err != nil || u.Host == "" {
			return errors.New("the provider's metadata lacks an authorization_endpoint or a token_endpoint")
		}
		if err := secure(u); err != nil {
			return err
		}
	}
	return nil
}

func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// Discover fetches a provider's metadata, from where OpenID Connect has it or else RFC 8414.
func Discover(ctx context.Context, issuer string) (Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	u, err := url.Parse(strings.TrimSuffix(issuer, "/"))
	if err != nil {
		return Metadata{}, err
	}
	const openID, oauth = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
	origin, path := u.Scheme+"://"+u.Host, u.EscapedPath()
	places := []string{path + openID, oauth + path}
	if path != "" {
		places = append(places, openID+path, path+oauth)
	}
	var first error
	for _, place := range places {
		var m Metadata
		err := getJSON(ctx, origin+place, &m)
		if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			return Metadata{}, err
		}
		switch {
		case err != nil:
		case !sameIssuer(m.Issuer, issuer):
			err = fmt.Errorf("the provider calls itself %.200q: set issuer to that, under gateway.auth", m.Issuer)
		case m.Keys == "":
			err = fmt.Errorf("%s has no jwks_uri, so the provider's tokens cannot be checked", origin+place)
		default:
			return m, nil
		}
		first = cmp.Or(first, err)
	}
	return Metadata{}, first
}

func fetchKeys(ctx context.Context, issuer string) (spelled string, keys []jose.JSONWebKey, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	provider, err := Discover(ctx, issuer)
	if err != nil {
		return "", nil, err
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(ctx, provider.Keys, &set); err != nil {
		return "", nil, err
	}
	for _, raw := range set.Keys { // a key of an unknown kind costs only itself
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, *key)
		}
	}
	return provider.Issuer, keys, nil
}

// CheckProviders tries the metadata and the keys of each provider. That of oidc
// may be out of reach, as it is in pipelines that check such inventories.
func CheckProviders(ctx context.Context, settings inventory.Auth) (faults, warnings []error) {
	try := func(key, issuer string, signsIn bool) {
		m, err := Discover(ctx, issuer)
		if err == nil && signsIn {
			err = m.CheckSignIn()
		}
		var keys []jose.JSONWebKey
		if err == nil {
			_, keys, err = fetchKeys(ctx, issuer)
		}
		if err == nil && len(keys) == 0 {
			err = errors.New("the provider publishes no signing key")
		}
		if _, unreachable := errors.AsType[*url.Error](err); unreachable && !signsIn {
			warnings = append(warnings, fmt.Errorf("gateway.auth.%s.issuer is out of reach: %w", key, err))
		} else if err != nil {
			faults = append(faults, fmt.Errorf("gateway.auth.%s.issuer: %w", key, err))
		}
	}
	if settings.SSO != nil {
		try("sso", settings.SSO.Issuer, true)
	}
	if settings.OIDC != nil {
		try("oidc", settings.OIDC.Issuer, false)
	}
	return faults, warnings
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
		return fmt.Errorf("%s did not answer with the expected JSON: %w", address, err)
	}
	return nil
}
