package auth

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Of each kind of message, logBurst are logged at once, and then one in each logEvery.
const (
	logBurst = 10
	logEvery = 10 * time.Second
)

// A quietLog takes the messages that anyone on the network can cause. Each
// kind has its own allowance, so that a flood of one does not hide another.
type quietLog struct {
	log *slog.Logger

	mu    sync.Mutex
	kinds map[string]*allowance
}

type allowance struct {
	*rate.Limiter
	skipped int
}

// write logs a message, with the number of its kind that were skipped before
// it. A kind must hold nothing from a request.
func (q *quietLog) write(ctx context.Context, level slog.Level, kind, message string, details ...slog.Attr) {
	q.mu.Lock()
	a := q.kinds[kind]
	if a == nil {
		a = &allowance{Limiter: rate.NewLimiter(rate.Every(logEvery), logBurst)}
		q.kinds[kind] = a
	}
	skipped := a.skipped
	allowed := a.Allow()
	if a.skipped++; allowed {
		a.skipped = 0
	}
	q.mu.Unlock()
	if skipped > 0 {
		details = append(details, slog.Int("skipped", skipped))
	}
	if allowed {
		q.log.LogAttrs(ctx, level, message, details...)
	}
}

// Warn logs a message that anyone on the network can cause, within its allowance.
func (a *Authenticator) Warn(ctx context.Context, message string, details ...slog.Attr) {
	a.log.write(ctx, slog.LevelWarn, message, message, details...)
}
