package auth

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
)

// uses writes down when tokens were last used. It does so in the background, so
// that a store which takes no writes holds up no request.
type uses struct {
	bucket  *store.Bucket
	writers sync.WaitGroup

	mu      sync.Mutex
	waiting map[string]time.Time // by hash, until it is written; only tokens that exist
	writing bool
	closed  bool
}

// useTimeout bounds one write, and so the wait at close.
const useTimeout = 2 * time.Second

func (u *uses) note(hash string, at time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return
	}
	if u.waiting == nil {
		u.waiting = map[string]time.Time{}
	}
	u.waiting[hash] = at.UTC()
	if !u.writing {
		u.writing = true
		u.writers.Go(u.write)
	}
}

// write stops at a failure. What is left waits for the next use of any token.
func (u *uses) write() {
	u.mu.Lock()
	defer u.mu.Unlock()
	defer func() { u.writing = false }()
	for len(u.waiting) > 0 {
		for hash, at := range u.waiting {
			u.mu.Unlock()
			ctx, cancel := context.WithTimeout(context.Background(), useTimeout)
			err := u.bucket.Put(ctx, usedKey+hash, at.AppendFormat(nil, time.RFC3339Nano))
			cancel()
			u.mu.Lock()
			if err != nil {
				return
			} else if u.waiting[hash].Equal(at) {
				delete(u.waiting, hash)
			}
		}
	}
}

// unwritten returns the uses that the store may not have yet.
func (u *uses) unwritten() map[string]time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	times := map[string]time.Time{}
	maps.Copy(times, u.waiting)
	return times
}

func (u *uses) close() {
	u.mu.Lock()
	u.closed = true
	u.mu.Unlock()
	u.writers.Wait()
}

// usedAt reads a stored use. Without a time of its own, it has that of its write.
func usedAt(entry jetstream.KeyValueEntry) time.Time {
	if at, err := time.Parse(time.RFC3339Nano, string(entry.Value())); err == nil {
		return at
	}
	return entry.Created().UTC()
}
