// Package ratelimit counts calls against rate limits, for each user.
package ratelimit

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolfab/toolfab/internal/inventory"
)

// A Quota is a rate limit, identified by what it says rather than by its line,
// so that its buckets outlast a reload and are the same on every gateway.
type Quota struct {
	inventory.RateLimit
	id string
}

// NewQuota prepares a rate limit.
func NewQuota(r inventory.RateLimit) *Quota {
	scope := sha256.Sum256(fmt.Appendf(nil, "%q%q", [][]string{r.Service, r.Task, r.Tasks, r.Users, r.Groups, r.Tags, {r.When, r.Mode}}, r.Hints))
	return &Quota{r, hex.EncodeToString(scope[:16])}
}

// A Meter holds each user's buckets. The zero value is ready.
type Meter struct {
	mu      sync.Mutex
	buckets map[bucketKey]*rate.Limiter
	sweepAt int

	// Both are nil unless the meter is shared.
	unreported map[bucketKey]int
	spent      chan struct{}
}

type bucketKey struct {
	Quota string        `json:"quota"`
	Calls int           `json:"calls"`
	Per   time.Duration `json:"per"`
	User  string        `json:"user"`
}

func (m *Meter) bucket(key bucketKey) *rate.Limiter {
	bucket := m.buckets[key]
	if bucket == nil {
		bucket = rate.NewLimiter(rate.Limit(float64(key.Calls)/key.Per.Seconds()), key.Calls)
		m.buckets[key] = bucket
	}
	return bucket
}

// Take spends a call from each quota, or else from none: it then returns the
// quota that is used up, and the wait until it is not.
func (m *Meter) Take(user string, quotas []*Quota, now time.Time) (*Quota, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	taken := make(map[bucketKey]*rate.Limiter, len(quotas))
	for _, q := range quotas {
		key := bucketKey{q.id, q.Calls, q.Per, user}
		bucket := m.bucket(key)
		if short := 1 - bucket.TokensAt(now); short > 0 {
			return q, time.Duration(short / float64(bucket.Limit()) * float64(time.Second))
		}
		taken[key] = bucket
	}
	for key, bucket := range taken {
		bucket.AllowN(now, 1)
		if m.unreported != nil {
			m.unreported[key]++
		}
	}
	select {
	case m.spent <- struct{}{}:
	default:
	}
	return nil, 0
}

// sweep forgets the buckets that have filled up again, as a new one is the same.
func (m *Meter) sweep(now time.Time) {
	if len(m.buckets) < m.sweepAt {
		return
	}
	if m.buckets == nil {
		m.buckets = map[bucketKey]*rate.Limiter{}
	}
	maps.DeleteFunc(m.buckets, func(_ bucketKey, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(b.Burst()) })
	m.sweepAt = 1024 + 2*len(m.buckets)
}
