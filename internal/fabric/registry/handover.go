package registry

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// ErrHandedOver means that a call goes on as a job.
var ErrHandedOver = errors.New("the call goes on as a job")

// A Place is one run of one worker.
type Place struct {
	Worker   string `json:"worker"`
	Instance string `json:"instance"`
}

// A Handover lets a call that turns out slow become a job, without starting
// again. A call that is quick stores nothing.
type Handover struct {
	After time.Duration
	// Key is what the job will ask the worker for.
	Key string
	// Record stores the job of a request that a worker has. If it fails, the
	// call goes on as a call.
	Record func(Place, *service.Request) error
}

type handoverKey struct{}

// WithHandover applies to a request with TakesTask that a [Directory] is given
// with the context. If Record succeeds, its error is [ErrHandedOver].
func WithHandover(ctx context.Context, h *Handover) context.Context {
	return context.WithValue(ctx, handoverKey{}, h)
}

func handoverOf(ctx context.Context, req *service.Request) (h *Handover) {
	if req.TakesTask {
		h, _ = ctx.Value(handoverKey{}).(*Handover)
	}
	return h
}

// there runs a round on another worker, under the key from the start.
func (r *Registry) there(ctx context.Context, w *Worker, req *service.Request) (*service.Reply, error) {
	h := handoverOf(ctx, req)
	if h == nil {
		return r.Call(ctx, w, req)
	}
	deadline, _ := ctx.Deadline()
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	recorded := make(chan error, 1)
	timer := time.AfterFunc(h.After, func() {
		err := h.Record(Place{w.Name, w.Instance}, req)
		if recorded <- err; err == nil {
			leave()
		}
	})
	reply, err := r.CallOnce(ctx, w, req, h.Key, deadline)
	if !timer.Stop() && <-recorded == nil {
		return nil, ErrHandedOver
	}
	r.Forget(w.Name, w.Instance, h.Key)
	return reply, err
}

// here runs a round in this process, whose worker learns of it only if it is slow.
func (d *Directory) here(ctx context.Context, req *service.Request, handle service.Handler) (*service.Reply, error) {
	h := handoverOf(ctx, req)
	if h == nil {
		return handle(ctx, req)
	}
	call := detach(ctx, req, handle)
	slow := time.NewTimer(h.After)
	defer slow.Stop()
	for {
		select {
		case <-call.done:
			return call.reply, call.err
		case <-ctx.Done():
			call.sink.Store(nil)
			call.cancel()
			return nil, context.Cause(ctx)
		case <-slow.C:
		}
		at := Place{d.self.Name(), d.self.Instance()}
		notify, finish := d.self.Adopt(h.Key, call.cancel)
		go func() { // ends with the call, which its service's timeout bounds
			<-call.done
			finish(call.reply, call.err)
		}()
		// Until the job is stored, either of them may be the one that lasts.
		call.sink.Store(new(func(n service.Notice) {
			notify(n)
			req.Notify(n)
		}))
		if h.Record(at, req) == nil {
			call.sink.Store(&notify)
			return nil, ErrHandedOver
		}
		defer d.registry.Forget(at.Worker, at.Instance, h.Key) // the timer fires once
	}
}

// A detached call can outlive the request that began it.
type detached struct {
	cancel context.CancelFunc
	sink   atomic.Pointer[func(service.Notice)]

	done  chan struct{}
	reply *service.Reply
	err   error
}

func detach(ctx context.Context, req *service.Request, handle service.Handler) *detached {
	call, inner := &detached{done: make(chan struct{})}, *req
	ctx, call.cancel = context.WithCancel(context.WithoutCancel(ctx))
	call.sink.Store(new(req.Notify))
	inner.TakesTask, inner.Sink = false, func(n service.Notice) {
		if sink := call.sink.Load(); sink != nil {
			(*sink)(n)
		}
	}
	go func() {
		defer close(call.done)
		defer call.cancel()
		defer func() {
			if recover() != nil { // no server's own recovery is above this goroutine
				call.err = service.Errorf(service.CodeInternal, "%s crashed", req.Name)
			}
		}()
		call.reply, call.err = handle(ctx, &inner)
	}()
	return call
}
