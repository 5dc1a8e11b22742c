package worker

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxWaiting bounds the calls beyond worker.max_calls: those that wait for
	// a slot, and subscriptions.
	maxWaiting = 16384
	// lease is how long a call outlives the last sign of its caller.
	lease = 2 * wire.Silence
)

type callID struct {
	caller string
	number uint64
}

// A call is one caller's wait for an outcome.
type call struct {
	pipe   wire.Pipe
	ctx    context.Context
	cancel context.CancelFunc

	// Guarded by the worker's mutex.
	heard   time.Time
	started bool
}

// receive takes every frame, in order. It never waits.
func (w *Worker) receive(m *nats.Msg) {
	f, err := wire.ParseFrame(m.Data)
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.Kind == wire.Forget {
		w.forget(string(f.Body))
		return
	}
	id := callID{f.Caller, f.Call}
	c := w.calls[id]
	switch {
	case c == nil && f.Kind == wire.Request && f.Offset == 0:
		c = w.open(id)
	case c == nil && f.Kind == wire.Probe:
		pipe := wire.Pipe{Conn: w.conn, Subject: w.replySubject(id), Call: id.number}
		pipe.Signal(wire.Unknown)
		return
	case c == nil:
		return
	}
	c.heard = time.Now()
	switch {
	case f.Kind == wire.Cancel:
		w.abandon(id, c)
	case c.started:
		if f.Kind == wire.Ack {
			_, _, _ = c.pipe.Receive(f, 0) // yields nothing
		}
	case f.Kind == wire.Probe: // the caller has sent all of the request
		w.refuse(id, c, wire.ErrBroken)
	default:
		w.assemble(id, c, f)
	}
}

func (w *Worker) replySubject(id callID) string {
	return wire.From(w.name, wire.Reply, wire.Token(id.caller))
}

func (w *Worker) open(id callID) *call {
	c := &call{pipe: wire.Pipe{Conn: w.conn, Subject: w.replySubject(id), Call: id.number, Lanes: w.lanes}}
	c.ctx, c.cancel = context.WithCancel(w.ctx)
	w.calls[id] = c
	return c
}

func (w *Worker) assemble(id callID, c *call, f wire.Frame) {
	body, whole, err := c.pipe.Receive(f, int(w.inv.Limits.Request)+wire.HeadRoom)
	switch {
	case err != nil:
		w.refuse(id, c, err)
	case len(w.calls) > cap(w.slots)+maxWaiting:
		w.refuse(id, c, errors.New("too many calls are waiting (worker.max_calls)"))
	case whole:
		c.started = true
		go func() {
			w.serve(c, body)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.end(id, c)
		}()
	}
}

// refuse ends a call that has not started.
func (w *Worker) refuse(id callID, c *call, why error) {
	failure := service.Errorf(service.CodeUnavailable, "worker %s did not run the call: %v", w.name, why)
	if errors.Is(why, wire.ErrTooLarge) {
		failure = w.tooLarge()
	}
	_ = c.pipe.Send(c.ctx, wire.Outcome, wire.EncodeOutcome(nil, failure)) // else a probe finds it gone
	w.end(id, c)
}

func (w *Worker) tooLarge() *service.Error {
	return service.Errorf(service.CodeInvalidRequest, "the request is larger than the %d bytes that worker %s takes (limits.request)", w.inv.Limits.Request, w.name)
}

// abandon cancels a call. One that has started ends when its handler returns.
func (w *Worker) abandon(id callID, c *call) {
	if c.cancel(); !c.started {
		w.end(id, c)
	}
}

func (w *Worker) end(id callID, c *call) {
	c.cancel()
	delete(w.calls, id)
	if w.isDraining() {
		w.idle.Fire()
	}
}

// sweep cancels the calls of callers that died, and drops uncollected outcomes.
func (w *Worker) sweep(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, c := range w.calls {
		if now.Sub(c.heard) > lease {
			w.abandon(id, c)
		}
	}
	for key, run := range w.kept.runs {
		if now.After(run.expires) {
			w.forget(key)
		}
	}
}
