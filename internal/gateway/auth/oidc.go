package auth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
)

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

// An identity is what a token with a good signature says.
type identity struct {
	claims jwt.Claims
	Holder
	keys time.Time // which fetch of the keys it was verified by
}

// newVerifier makes a verifier without contacting the provider.
func newVerifier(config inventory.OIDC) *verifier {
	v := &verifier{config: config, fetching: make(chan struct{}, 1)}
	v.keys.Store(new(keySet))
	return v
}

// Verify names a token's holder. The token must be for a configured audience,
// or for one with the suffix, which names a part of the gateway.
func (v *verifier) Verify(ctx context.Context, token, suffix string) (Holder, error) {
	id, err := v.identify(ctx, token)
	if err != nil {
		return Holder{}, err
	}
	switch c, now := id.claims, time.Now(); {
	case !sameIssuer(c.Issuer, v.config.Issuer):
		err = Refusal("the token is from another issuer")
	case !slices.ContainsFunc(v.config.Audience, func(a string) bool { return c.Audience.Contains(a) || c.Audience.Contains(a+suffix) }):
		err = Refusal("the token is for another audience")
	case c.Expiry == nil || !now.Before(c.Expiry.Time()):
		err = Refusal("the token has expired")
	case c.NotBefore != nil && now.Add(clockSkew).Before(c.NotBefore.Time()):
		err = Refusal("the token is not valid yet")
	case id.User == "":
		err = Refusal(fmt.Sprintf("the token does not have the claim that names its user (%s), or the provider has not verified it", v.config.UserClaim))
	default:
		return id.Holder, nil
	}
	return Holder{}, err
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
		return nil, Refusal("the token is not a JWT with a public-key signature")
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
		return nil, Refusal("the token is not signed by a key of the issuer")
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
		return nil, Refusal("the token has malformed claims")
	}
	if name := v.config.AudienceClaim; name != "" {
		id.claims.Audience = texts(claim(claims, name))
	}
	if issued := id.claims.IssuedAt; issued != nil {
		id.Issued = issued.Time().Add(time.Second) // the claim is rounded down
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
	id.Groups, id.Claims = texts(groups), payload
	id.groupsUnreadable = len(id.Groups) == 0 && len(bytes.Trim(groups, "[]{} \t\r\n")) > 0 && !id.groupsAbsent
	id.Client = cmp.Or(claims.Text("client_id"), claims.Text("azp"), claims.Text("cid"), claims.Text("appid")) // providers differ
	return id, nil
}

// texts reads a claim that is a string or a list of them.
func texts(value json.RawMessage) (list []string) {
	elements, _ := rawjson.Elements(value)
	for _, element := range append(elements, value) {
		if text, ok := rawjson.Unquote(element); ok {
			list = append(list, text)
		}
	}
	return slices.Clip(list)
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
)

// A keySet is the outcome of the last try at fetching the provider's keys.
type keySet struct {
	issuer         string // as the provider spells it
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
	issuer, keys, err := fetchKeys(context.WithoutCancel(ctx), v.config.Issuer) // or callers who leave could start any number
	if set.err = err; err == nil {
		set.issuer, set.keys, set.fetched = issuer, keys, set.tried
	}
	v.keys.Store(&set)
	return &set, nil
}

// issuer is the provider's name as it spells it, which clients compare letter
// by letter. While the provider is away, it is the configured one.
func (v *verifier) issuer(ctx context.Context) string {
	set := v.keys.Load()
	if set.issuer == "" && time.Since(set.tried) > keysFresh/10 {
		if fresh, err := v.refresh(ctx, time.Now().Add(-fetchTimeout)); err == nil {
			set = fresh
		}
	}
	return cmp.Or(set.issuer, v.config.Issuer)
}
