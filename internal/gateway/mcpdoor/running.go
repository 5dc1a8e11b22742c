package mcpdoor

import (
	"context"
	"encoding/json"
	"sync"
)

// running holds a client's open requests by id, so that it can cancel them.
type running struct {
	mu      sync.Mutex
	cancels map[string]context.CancelFunc
}

// start returns a request's context, and what to call when it is answered.
func (r *running) start(ctx context.Context, id json.RawMessage) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	key := string(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cancels == nil {
		r.cancels = map[string]context.CancelFunc{}
	}
	for r.cancels[key] != nil {
		key += " again" // a reused id must not hide a request from cancelAll
	}
	r.cancels[key] = cancel
	return ctx, func() {
		cancel()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.cancels, key)
	}
}

// cancel reports whether there was such a request.
func (r *running) cancel(id json.RawMessage) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	cancel := r.cancels[string(id)]
	if cancel != nil {
		cancel()
	}
	return cancel != nil
}

func (r *running) cancelAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, cancel := range r.cancels {
		cancel()
	}
}
