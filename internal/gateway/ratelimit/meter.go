// Package ratelimit counts calls against rate limits, for each user.
package ratelimit

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolfab/toolfab/internal/inventory"
)

// A Quota is a rate limit, identified by what it says rather than by its line,
// so that its buckets outlast a reload.
type Quota struct {
	inventory.RateLimit
	id string
}

// NewQuota prepares a rate limit.
func NewQuota(r inventory.RateLimit) *Quota {
	return &Quota{r, fmt.Sprintf("%q%q%d/%d", [][]string{r.Service, r.Task, r.Tasks, r.Users, r.Groups, r.Tags, {r.When, r.Mode}}, r.Hints, r.Calls, r.Per)}
}

// A Meter holds each user's buckets. The zero value is ready.
type Meter struct {
	mu      sync.Mutex
	buckets map[bucketKey]*rate.Limiter
	sweepAt int
}

type bucketKey struct{ quota, user string }

// Take spends a call from each quota, or else from none: it then returns the
// quota that is used up, and the wait until it is not.
func (m *Meter) Take(user string, quotas []*Quota, now time.Time) (*Quota, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	taken := make(map[*rate.Limiter]bool, len(quotas))
	for _, q := range quotas {
		key := bucketKey{q.id, user}
		bucket := m.buckets[key]
		if bucket == nil {
			bucket = rate.NewLimiter(rate.Limit(float64(q.Calls)/q.Per.Seconds()), q.Calls)
			m.buckets[key] = bucket
		}
		if short := 1 - bucket.TokensAt(now); short > 0 {
			return q, time.Duration(short / float64(bucket.Limit()) * float64(time.Second))
		}
		taken[bucket] = true
	}
	for bucket := range taken {
		bucket.AllowN(now, 1)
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
