package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// invalidJWT is the reason that a token is refused. It quotes nothing from the
// token. Any other error means that the provider could not be asked.
type invalidJWT string

func (e invalidJWT) Error() string { return string(e) }

const (
	maxVerified = 10_000
	// clockSkew forgives a provider whose clock is ahead. Expiry is exact.
	clockSkew = time.Minute
)

// A verifier checks the JWT access tokens of an OpenID Connect provider. It
// fetches the provider's keys when first needed, and when a token is signed by a
// key that it does not have.
type verifier struct {
	config   inventory.OIDC
	keys     atomic.Pointer[keySet]
	fetching chan struct{}

	mu       sync.RWMutex
	verified map[[sha256.Size]byte]*identity
}

// A holder is who a token names.
type holder struct {
	service.Caller
	// groupsAbsent means that the token lacks the groups claim, and
	// groupsLeftOut that it also says there are some, as when they do not fit.
	groupsAbsent, groupsLeftOut bool
}

// An identity is what a token with a good signature says.
type identity struct {
	claims jwt.Claims
	holder
	keys time.Time // which fetch of the keys it was verified by
}

// newVerifier makes a verifier without contacting the provider.
func newVerifier(config inventory.OIDC) *verifier {
	v := &verifier{config: config, fetching: make(chan struct{}, 1)}
	v.keys.Store(new(keySet))
	return v
}

// Verify names a token's holder. The token must be for the configured audience,
// or for that with the suffix, which names a part of the gateway.
func (v *verifier) Verify(ctx context.Context, token, suffix string) (holder, error) {
	id, err := v.identify(ctx, token)
	if err != nil {
		return holder{}, err
	}
	switch c, now := id.claims, time.Now(); {
	case !v.isIssuer(c.Issuer):
		err = invalidJWT("the token is from another issuer")
	case !c.Audience.Contains(v.config.Audience) && !c.Audience.Contains(v.config.Audience+suffix):
		err = invalidJWT("the token is for another audience")
	case c.Expiry == nil || !now.Before(c.Expiry.Time()):
		err = invalidJWT("the token has expired")
	case c.NotBefore != nil && now.Add(clockSkew).Before(c.NotBefore.Time()):
		err = invalidJWT("the token is not valid yet")
	case id.User == "":
		err = invalidJWT("the token does not have the claim that names its user")
	default:
		return id.holder, nil
	}
	return holder{}, err
}

func (v *verifier) isIssuer(name string) bool {
	return strings.TrimSuffix(name, "/") == strings.TrimSuffix(v.config.Issuer, "/")
}

func (v *verifier) identify(ctx context.Context, token string) (*identity, error) {
	now, set, digest := time.Now(), v.keys.Load(), sha256.Sum256([]byte(token))
	// While the old keys are usable, only one request waits for new ones.
	age := now.Sub(set.fetched)
	due := age > keysUsable || age > keysFresh && now.Sub(set.tried) > keysFresh/10 && len(v.fetching) == 0
	v.mu.RLock()
	id := v.verified[digest]
	v.mu.RUnlock()
	if id != nil && !due && id.keys.Equal(set.fetched) {
		return id, nil
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return nil, invalidJWT("the token is not a JWT with a public-key signature")
	}
	payload := set.open(signed)
	if due || payload == nil {
		if set, err = v.refresh(ctx, now); err != nil {
			return nil, err
		}
		payload = set.open(signed)
	}
	switch {
	case set.err != nil && (payload == nil || now.Sub(set.fetched) > keysUsable):
		return nil, fmt.Errorf("fetching the keys of the OIDC provider: %w", set.err)
	case payload == nil:
		return nil, invalidJWT("the token is not signed by a key of the issuer")
	}
	if id, err = v.read(payload); err != nil {
		return nil, err
	}
	id.keys = set.fetched
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.verified == nil || len(v.verified) >= maxVerified {
		v.verified = map[[sha256.Size]byte]*identity{}
	}
	v.verified[digest] = id
	return id, nil
}

// open returns the payload if one of the keys signed it, else nil.
func (s *keySet) open(signed *jose.JSONWebSignature) []byte {
	for _, key := range s.keys {
		if id := signed.Signatures[0].Header.KeyID; id == "" || id == key.KeyID {
			if payload, err := signed.Verify(key); err == nil {
				return payload
			}
		}
	}
	return nil
}

func (v *verifier) read(payload []byte) (*identity, error) {
	id := new(identity)
	claims, err := rawjson.Parse(payload)
	if err != nil || json.Unmarshal(payload, &id.claims) != nil {
		return nil, invalidJWT("the token has malformed claims")
	}
	// Anyone can claim an address that the provider has not checked.
	if v.config.UserClaim != "email" || strings.Trim(string(claims.Get("email_verified")), `"`) != "false" {
		id.User, _ = rawjson.Unquote(claim(claims, v.config.UserClaim))
	}
	groups := claim(claims, v.config.GroupsClaim)
	id.groupsAbsent = rawjson.IsNull(groups)
	elsewhere := claims.Object("_claim_names")
	outer, _, _ := strings.Cut(v.config.GroupsClaim, ".")
	id.groupsLeftOut = elsewhere.Get(v.config.GroupsClaim) != nil || elsewhere.Get(outer) != nil ||
		id.groupsAbsent && strings.Trim(string(claims.Get("hasgroups")), `"`) == "true"
	elements, _ := rawjson.Elements(groups)
	for _, element := range append(elements, groups) {
		if name, ok := rawjson.Unquote(element); ok {
			id.Groups = append(id.Groups, name)
		}
	}
	id.Groups, id.Claims = slices.Clip(id.Groups), payload
	id.Client = cmp.Or(claims.Text("client_id"), claims.Text("azp"), claims.Text("cid"), claims.Text("appid")) // providers differ
	return id, nil
}

// claim reads a claim by its whole name, which may be a URL, or else as a dotted path.
func claim(claims rawjson.Object, name string) json.RawMessage {
	first, rest, dotted := strings.Cut(name, ".")
	if value := claims.Get(name); value != nil || !dotted {
		return value
	}
	return claim(claims.Object(first), rest)
}

const (
	// keysFresh is how long a key that the provider has withdrawn may still work.
	keysFresh = 5 * time.Minute
	// keysUsable is how long the last keys serve while the provider is away.
	keysUsable = time.Hour
	// fetchEvery stops forged tokens from becoming load on the provider.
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
