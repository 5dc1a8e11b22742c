package worker

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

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
		_ = c.pipe.Send(c.ctx, wire.Outcome, outcome) // else a probe finds it gone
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
