package app

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// An Integration signs in to an API. It must be safe for concurrent use.
type Integration interface {
	// Authorize adds a credential to the headers or the query of a request,
	// whose context tells who is calling. It runs before each attempt.
	// Whatever it adds is kept out of errors.
	Authorize(req *http.Request) error
}

// IntegrationFunc makes an [Integration] of a function.
type IntegrationFunc func(req *http.Request) error

// Authorize calls f.
func (f IntegrationFunc) Authorize(req *http.Request) error { return f(req) }

// A renewer is an integration whose token may be revoked before it expires.
type renewer interface {
	// renew replaces the token of a request that was answered with 401.
	renew(refused *http.Request) error
}

// APIKey is the [Integration] that sends a fixed key: as a bearer token,
// unless Header or Query is set.
type APIKey struct {
	Key Secret
	// Header is the header that carries the key, after any Prefix such as "Token ".
	Header, Prefix string
	// Query is the query parameter that carries the key.
	Query string
}

// Authorize implements [Integration].
func (a APIKey) Authorize(req *http.Request) error {
	key, err := a.Key.Get(req.Context())
	if err != nil {
		return err
	}
	key = strings.TrimSpace(key) // as left by a file or a paste
	switch {
	case a.Query != "":
		setQuery(req.URL, a.Query, key)
	case a.Header != "":
		req.Header.Set(a.Header, a.Prefix+key)
	case a.Prefix != "":
		req.Header.Set("Authorization", a.Prefix+key)
	default:
		req.Header.Set("Authorization", "Bearer "+key)
	}
	return nil
}

func (a APIKey) secret() Secret { return a.Key }

// setQuery replaces one parameter, and leaves the rest as they were written.
func setQuery(u *url.URL, name, value string) {
	var pairs []string
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		escaped, _, _ := strings.Cut(pair, "=")
		if other, _ := url.QueryUnescape(escaped); pair != "" && other != name {
			pairs = append(pairs, pair)
		}
	}
	u.RawQuery = strings.Join(append(pairs, url.Values{name: {value}}.Encode()), "&")
}

// Basic is the [Integration] for HTTP basic authentication.
type Basic struct {
	// With no Username, the secret holds both as username:password.
	Username string
	Password Secret
}

// Authorize implements [Integration].
func (b Basic) Authorize(req *http.Request) error {
	password, err := b.Password.lookup(req.Context()) // unlike a key it may be a plain word, which must not be redacted from data
	if err != nil {
		return err
	}
	username, ok := b.Username, true
	if username == "" {
		username, password, ok = strings.Cut(password, ":")
	}
	if !ok {
		return fmt.Errorf("the credential %s must have the form username:password", b.Password.Name)
	}
	req.SetBasicAuth(username, password)
	return nil
}

func (b Basic) secret() Secret { return b.Password }
