package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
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
	lastSeen time.Time
	started  bool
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
	c.lastSeen = time.Now()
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
	_ = c.pipe.Send(c.ctx, wire.Outcome, wire.EncodeOutcome(nil, failure)) // if it is lost, the caller's next probe finds the call gone
	w.end(id, c)
}

func (w *Worker) tooLarge() *service.Error {
	return service.Errorf(service.CodeInvalidRequest, "the request is larger than the %d bytes that worker %s takes (limits.request)", w.inv.Limits.Request, w.name)
}

// abandon cancels a call. One that has started ends when its handler returns.
func (w *Worker) abandon(id callID, c *call) {
	c.cancel()
	if !c.started {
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
		if now.Sub(c.lastSeen) > lease {
			w.abandon(id, c)
		}
	}
	for key, run := range w.durable.runs {
		if now.After(run.expires) {
			w.forget(key)
		}
	}
}

// serve answers a whole request.
func (w *Worker) serve(c *call, body []byte) {
	var outcome wire.Message
	switch e, err := wire.ParseEnvelope(body); {
	case err != nil:
		outcome = wire.EncodeOutcome(nil, err)
	case len(e.Args) > int(w.inv.Limits.Request):
		outcome = wire.EncodeOutcome(nil, w.tooLarge())
	case e.Key != "":
		outcome = w.attach(c, e)
	default:
		if e.Listens {
			e.Sink = c.notify
		}
		outcome = w.run(c.ctx, e)
	}
	if c.ctx.Err() == nil {
		_ = c.pipe.Send(c.ctx, wire.Outcome, outcome) // if it is lost, the caller's next probe finds the call gone
	}
}

func (c *call) notify(n service.Notice) {
	if body, err := wire.Verbatim(n); err == nil && c.ctx.Err() == nil {
		_ = c.pipe.Send(c.ctx, wire.Notice, wire.Message{body}) // the outcome matters more
	}
}

// run returns a request's encoded outcome.
func (w *Worker) run(ctx context.Context, e *wire.Envelope) (outcome wire.Message) {
	defer func() {
		if fault := recover(); fault != nil {
			w.log.Error("a call panicked", "service", e.Service, "task", e.Name, "panic", fault, "stack", string(debug.Stack()))
			outcome = wire.EncodeOutcome(nil, fmt.Errorf("%s crashed: see the log of worker %s", e.Name, w.name))
		}
	}()
	if e.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.Timeout)
		defer cancel()
	}
	switch e.Method {
	case wire.GetCatalog:
		return wire.EncodeOutcome(w.describe(ctx, &e.Request))
	case service.Subscribe:
		return wire.EncodeOutcome(w.subscribe(ctx, &e.Request))
	}
	reply, err := w.limited(ctx, &e.Request)
	if err == nil && reply.Result.Size() > int(w.inv.Limits.Result) {
		err = service.Errorf(service.CodeInternal, "the result of %s is larger than the %d bytes that worker %s sends (limits.result)", e.Name, w.inv.Limits.Result, w.name)
	}
	return wire.EncodeOutcome(reply, err)
}

// limited runs a request once fewer than worker.max_calls others are running.
func (w *Worker) limited(ctx context.Context, req *service.Request) (*service.Reply, error) {
	draining := w.draining
	if req.State != "" {
		draining = nil // a later round belongs to a call under way
	} else if w.isDraining() {
		return nil, w.stopping()
	}
	select {
	case w.slots <- struct{}{}:
	case <-draining:
		return nil, w.stopping()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	defer func() { <-w.slots }()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return service.Route(w.services)(ctx, req)
}

func (w *Worker) stopping() error {
	return service.Errorf(service.CodeUnavailable, "worker %s is stopping", w.name)
}

// subscribe takes no slot, and does not hold up a drain.
func (w *Worker) subscribe(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if w.isDraining() {
		return nil, w.stopping()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-w.draining:
			cancel()
		case <-ctx.Done():
		}
	}()
	reply, err := service.Route(w.services)(ctx, req)
	if w.isDraining() {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "worker %s stopped: subscribe again", w.name)
	}
	return reply, err
}
