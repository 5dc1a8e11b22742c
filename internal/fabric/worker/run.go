package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

var (
	errTooMany  = errors.New("too many calls are waiting (worker.max_calls)")
	errNoMemory = errors.New("it has no room for the request (limits.memory)")
)

// run answers a request. Just before a call starts, confirm may stop it.
func (w *Worker) run(ctx context.Context, e *wire.Envelope, confirm func(context.Context) error) (reply *service.Reply, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			w.log.Error("a call panicked", "service", e.Service, "task", e.Name, "panic", fault, "stack", string(debug.Stack()))
			reply, err = nil, fmt.Errorf("%s crashed: see the log of worker %s", e.Name, w.name)
		}
		w.noteLimit(&e.Request, reply, err)
	}()
	if e.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.Timeout)
		defer cancel()
	}
	switch {
	case e.Method == wire.GetCatalog:
		return w.describe(ctx, &e.Request)
	case e.Method == wire.Control && w.Control != nil: // it takes no slot, as hung calls may hold them all
		return w.Control(ctx, &e.Request)
	case e.State != "" && e.Answers.Get(service.AnswerAbandoned) != nil:
		return service.Route(w.services)(ctx, &e.Request) // it only ends a call, so it needs no slot
	case !e.Memory.CoverRequest(len(e.Args)):
		return nil, w.notRun(errNoMemory)
	}
	owner := e.Caller.Owner()
	if !w.admitted.Take(owner, e.Service) {
		w.hits.Hit("worker.max_calls", "service", e.Service, "user", e.Caller.User)
		return nil, w.notRun(errTooMany)
	}
	defer w.admitted.Give(owner, e.Service)
	if e.Method == service.Subscribe {
		return w.subscribe(ctx, &e.Request)
	}
	if reply, err = w.limited(ctx, &e.Request, confirm); err != nil {
		return nil, err
	}
	if reply.Result.Size() > int(w.inv.Limits.Result) {
		return nil, service.Exceeded("limits.result", service.CodeInternal, "the result of %s is larger than the %d bytes that worker %s sends (limits.result)", e.Name, w.inv.Limits.Result, w.name)
	}
	return reply, e.Memory.Cover(reply.Result.Size())
}

// noteLimit counts the limit that ended a request, if one did.
func (w *Worker) noteLimit(req *service.Request, reply *service.Reply, err error) {
	key := service.LimitOf(err)
	if key == "" && reply != nil {
		key = reply.Limit
	}
	if key != "" {
		w.hits.Hit(key, "service", req.Service, "user", req.Caller.User)
	}
}

// limited runs a request once its user and its service have room within worker.max_calls.
func (w *Worker) limited(ctx context.Context, req *service.Request, confirm func(context.Context) error) (*service.Reply, error) {
	if req.State == "" && w.isDraining() { // a later round belongs to a call under way
		return nil, w.stopping()
	}
	owner := req.Caller.Owner()
	if !w.slots.Take(owner, req.Service) {
		if err := w.awaitSlot(ctx, req); err != nil {
			return nil, err
		}
	}
	defer w.slots.Give(owner, req.Service)
	if err := confirm(ctx); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return service.Route(w.services)(ctx, req)
}

func (w *Worker) awaitSlot(ctx context.Context, req *service.Request) error {
	w.hits.Hit("worker.max_calls", "service", req.Service, "user", req.Caller.User)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if req.State == "" {
		defer context.AfterFunc(w.draining, func() { cancel(w.stopping()) })()
	}
	return w.slots.Wait(ctx, req.Caller.Owner(), req.Service)
}

// confirm waits for the caller to say that it still wants a call, if the request
// asks for that. A caller that has gone loses its lease, which ends the wait.
func (w *Worker) confirm(ctx context.Context, c *call, e *wire.Envelope) error {
	if e.Confirm == "" || (e.Confirm == wire.AfterPause && !w.wasPaused()) {
		return nil
	}
	confirmed := make(chan struct{})
	w.mu.Lock()
	c.confirmed = confirmed
	w.mu.Unlock()
	c.pipe.Signal(wire.Ready)
	select {
	case <-confirmed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// tick notes that the process runs, once each pulse.
func (w *Worker) tick() {
	now := int64(time.Since(w.started))
	if now-w.lastTick.Load() > int64(2*wire.Pulse) {
		w.lastPause.Store(now)
	}
	w.lastTick.Store(now)
}

// wasPaused reports whether requests may have lain unread for some seconds.
func (w *Worker) wasPaused() bool {
	now := int64(time.Since(w.started))
	if now-w.lastTick.Load() > int64(2*wire.Pulse) {
		return true
	}
	pause := w.lastPause.Load()
	return pause > 0 && now-pause < int64(lease)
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
	defer context.AfterFunc(w.draining, cancel)()
	reply, err := service.Route(w.services)(ctx, req)
	if w.isDraining() {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "worker %s stopped: subscribe again", w.name)
	}
	return reply, err
}
