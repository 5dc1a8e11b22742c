package browser

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// The reasons that [Open] refuses a text. Any other error is the broker's.
var (
	ErrNotSealed = errors.New("it was not issued by this gateway")
	ErrExpired   = errors.New("it has expired")
)

type envelope[T any] struct {
	Value   T         `json:"value"`
	Expires time.Time `json:"expires"`
}

// keyFor gives each purpose a key of its own, so that what was sealed for one is useless for another.
func (s *Site) keyFor(ctx context.Context, purpose string) ([]byte, error) {
	key, err := s.key(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the key for sign-in: %w", err)
	}
	return hkdf.Expand(sha256.New, key, "v1 "+purpose, 32)
}

// Seal encrypts a value as a JWE, which any gateway can open until it expires.
func Seal[T any](ctx context.Context, s *Site, purpose string, value T, expires time.Time) (string, error) {
	key, err := s.keyFor(ctx, purpose)
	if err != nil {
		return "", err
	}
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: key}, nil)
	if err != nil {
		return "", err
	}
	sealed, err := encrypter.Encrypt(rawjson.Marshal(envelope[T]{value, expires.UTC()}))
	if err != nil {
		return "", err
	}
	return sealed.CompactSerialize()
}

// Open returns the value that [Seal] was given for the same purpose.
func Open[T any](ctx context.Context, s *Site, purpose, text string) (value T, err error) {
	sealed, err := jose.ParseEncryptedCompact(text, []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return value, ErrNotSealed
	}
	key, err := s.keyFor(ctx, purpose)
	if err != nil {
		return value, err
	}
	var e envelope[T]
	if plain, err := sealed.Decrypt(key); err != nil || json.Unmarshal(plain, &e) != nil {
		return value, ErrNotSealed
	}
	if !time.Now().Before(e.Expires) {
		return value, ErrExpired
	}
	return e.Value, nil
}
