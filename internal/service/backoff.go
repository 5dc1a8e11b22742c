package service

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff spaces out retries. Each pause is twice the last, from First up to
// Longest. It is not safe for concurrent use.
type Backoff struct {
	First, Longest time.Duration
	// Jitter shortens each pause by up to half, so that clients that failed
	// together do not retry together.
	Jitter bool

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	if b.last == 0 {
		b.last = b.First
	} else {
		b.last = min(2*b.last, b.Longest)
	}
	if b.Jitter {
		return b.last/2 + rand.N(b.last/2)
	}
	return b.last
}

// Sleep waits for the next pause, as [Sleep] does.
func (b *Backoff) Sleep(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the next pause First again.
func (b *Backoff) Reset() { b.last = 0 }

// Sleep waits for a time, or returns the context's cause if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
