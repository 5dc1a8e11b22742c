// Package peers is how the gateways on one broker share MCP sessions: a store
// of their records, and notes from each gateway to the rest.
package peers

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/toolfab/toolfab/internal/fabric/store"
)

const (
	bucketSize = 16 << 20
	// userShare is what one user may write through one gateway in the time that a record is kept.
	userShare = bucketSize / 8
	// recordCost is about what the broker stores beside a record.
	recordCost = 100
)

// A Config is what [Peers] are made of.
type Config struct {
	Broker store.Broker
	// Key is one that the broker's gateways agree on.
	Key func(context.Context) ([]byte, error)
	// Others counts the other gateways.
	Others func() int
	// Idle is limits.session_idle.
	Idle time.Duration
	Log  *slog.Logger
}

// Peers are safe for concurrent use.
type Peers struct {
	notes
	key    func(context.Context) ([]byte, error)
	bucket *store.Bucket
	keep   time.Duration
	log    *slog.Logger
	warn   rate.Sometimes

	mu     sync.Mutex
	shares map[string]*rate.Limiter // by user
	swept  time.Time
}

// New asks nothing of the broker yet. Close must follow.
func New(c Config) *Peers {
	keep := max(2*c.Idle, time.Second)
	return &Peers{
		notes:  notes{conn: c.Broker.Conn(), self: rand.Text(), others: c.Others, partial: map[string]*partialNote{}},
		bucket: store.NewBucket(c.Broker, jetstream.KeyValueConfig{Bucket: "toolfab_sessions", TTL: keep, MaxBytes: bucketSize}),
		key:    c.Key, keep: keep, log: c.Log, warn: rate.Sometimes{Interval: time.Minute}, shares: map[string]*rate.Limiter{},
	}
}

// Secret is derived from the gateways' key, which has other uses.
func (p *Peers) Secret(ctx context.Context) ([]byte, error) {
	key, err := p.key(ctx)
	if err != nil {
		return nil, p.report(ctx, err)
	}
	return hkdf.Expand(sha256.New, key, "session id", sha256.Size)
}

// Load returns nil if a session has no record.
func (p *Peers) Load(ctx context.Context, key string) ([]byte, error) {
	value, _, err := p.bucket.Latest(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return value, p.report(ctx, err)
}

var errShare = errors.New("one user has written their whole share of the sessions' store")

// Update replaces a record in one step.
func (p *Peers) Update(ctx context.Context, key, user string, change func(old []byte) []byte) error {
	return p.report(ctx, store.RetryOnConflict(ctx, func() error {
		old, revision, err := p.bucket.Latest(ctx, key)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		value := change(old)
		if !p.spend(user, len(value)+recordCost) {
			return errShare
		}
		_, err = p.bucket.Update(ctx, key, value, revision)
		return err
	}))
}

// spend keeps one user from filling the store.
func (p *Peers) spend(user string, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.swept) > p.keep {
		maps.DeleteFunc(p.shares, func(_ string, share *rate.Limiter) bool { return share.Tokens() >= userShare })
		p.swept = time.Now()
	}
	if p.shares[user] == nil {
		p.shares[user] = rate.NewLimiter(rate.Limit(userShare/p.keep.Seconds()), userShare)
	}
	return p.shares[user].AllowN(time.Now(), size)
}

func (p *Peers) report(ctx context.Context, err error) error {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		p.warn.Do(func() {
			p.log.Warn("cannot share a session, so other gateways or a restart may not have its latest state", "error", err)
		})
	}
	return err
}
