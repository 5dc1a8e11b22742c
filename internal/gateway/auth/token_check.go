package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/store"
)

// The reasons that a token is not accepted. Any other error is the broker's.
var (
	ErrUnknownToken = errors.New("the token is unknown, or was deleted")
	ErrExpiredToken = errors.New("the token has expired")
)

const (
	// maxStale bounds how long a deleted token works if the news of it is lost.
	maxStale = 700 * time.Millisecond
	// noteEvery is how often a token's use is written down.
	noteEvery = time.Minute
	// readTimeout outlasts a change of the broker's leader.
	readTimeout = 10 * time.Second
)

type entry struct {
	info        TokenInfo
	read, noted time.Time
	refreshing  atomic.Bool
}

func (s *Tokens) get(ctx context.Context, hash string) (info TokenInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stored, err := s.bucket.Get(ctx, recordKey+hash)
	if errors.Is(err, store.ErrNotFound) {
		return TokenInfo{}, ErrUnknownToken
	} else if err != nil {
		return TokenInfo{}, err
	}
	if info, err = decode(stored); err == nil && info.Expired() {
		err = ErrExpiredToken
	}
	return info, err
}

// Inspect looks a token up without counting that as a use.
func (s *Tokens) Inspect(ctx context.Context, token string) (TokenInfo, error) {
	return s.get(ctx, hashOf(token))
}

// Use accepts a token or says why not. Most uses cost a hash and a look-up:
// one caller renews the cached record before it goes stale.
func (s *Tokens) Use(ctx context.Context, token string) (TokenInfo, error) {
	digest, cache := sha256.Sum256([]byte(token)), s.cache.Load()
	fresh := &entry{read: time.Now()}
	if stored, ok := cache.Load(digest); ok {
		e := stored.(*entry)
		age := fresh.read.Sub(e.read)
		if !e.info.Expired() && (age < maxStale/2 || age < maxStale && e.refreshing.Swap(true)) {
			return e.info, nil
		}
		fresh.noted = e.noted
	}
	hash := hex.EncodeToString(digest[:])
	var err error
	if fresh.info, err = s.get(ctx, hash); err != nil {
		cache.Delete(digest)
		return TokenInfo{}, err
	}
	if fresh.read.Sub(fresh.noted) > noteEvery {
		if err := s.bucket.Put(ctx, usedKey+hash, nil); err == nil {
			fresh.noted = fresh.read
		}
	}
	cache.Store(digest, fresh)
	return fresh.info, nil
}
