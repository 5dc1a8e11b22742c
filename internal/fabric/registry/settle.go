package registry

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// grace is how long workers have to show up on a broker that has just started.
const grace = time.Second

// ErrNoBroker means that the connection is down, and has not come back in time.
var ErrNoBroker = service.Errorf(service.CodeUnavailable, "the broker is not reachable: check that it is running")

// settle learns from another registry whom to expect, which spares a newcomer
// the grace period. Then it does the same for later ones.
func (r *Registry) settle() {
	ctx, cancel := context.WithTimeout(r.ctx, grace)
	defer cancel()
	var expected []Place
	m, err := r.conn.RequestWithContext(ctx, wire.Roster, nil)
	told := (err == nil && json.Unmarshal(m.Data, &expected) == nil) || (r.opts.Alone && errors.Is(err, nats.ErrNoResponders))
	missing := func(e Place) bool { return r.Instance(e.Worker, e.Instance) == nil }
	_ = service.Until(ctx, r.Watch, func() bool { return told && !slices.ContainsFunc(expected, missing) }) // or the grace is over
	sub, err := r.conn.QueueSubscribe(wire.Roster, "registries", r.tellRoster)
	close(r.settled)
	if err == nil {
		<-r.ctx.Done()
		_ = sub.Unsubscribe() // fails only when the connection is closed
	}
}

func (r *Registry) tellRoster(m *nats.Msg) {
	if r.Settled(r.ctx) != nil {
		return
	}
	entries := []Place{}
	for _, w := range r.Workers() {
		if !w.doubted.Load() {
			entries = append(entries, Place{w.Name, w.Instance})
		}
	}
	_ = m.Respond(rawjson.Marshal(entries)) // else the newcomer waits a little longer
}

// Settled waits until the registry has heard from every worker that is on the
// broker now, so that an absence means something.
func (r *Registry) Settled(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*wire.Silence, ErrNoBroker)
	defer cancel()
	select {
	case <-r.settled:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for !r.conn.IsClosed() && r.ctx.Err() == nil {
		recovered := r.conn.Stats().Reconnects == 0 || r.Steady() > grace
		if recovered && r.conn.IsConnected() && r.conn.FlushWithContext(ctx) == nil {
			return r.barrier(ctx)
		}
		if err := service.Sleep(ctx, grace/20); err != nil {
			return err
		}
	}
	return nats.ErrConnectionClosed
}

// barrier waits until the loop has read all that is in its inbox.
func (r *Registry) barrier(ctx context.Context) error {
	marker, passed := new(nats.Msg), make(chan struct{})
	r.mu.Lock()
	r.barriers[marker] = passed
	r.mu.Unlock()
	defer r.passBarrier(marker)
	for inbox := r.inbox; ; inbox = nil {
		select {
		case inbox <- marker:
		case <-passed:
			return nil
		case <-r.ctx.Done():
			return nats.ErrConnectionClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Registry) passBarrier(marker *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if passed := r.barriers[marker]; passed != nil {
		close(passed)
		delete(r.barriers, marker)
	}
}
