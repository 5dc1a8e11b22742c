package router

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// handOverRemote runs a round on another worker, under the job's key from the start.
func (r *Router) handOverRemote(ctx context.Context, w *registry.Worker, req *service.Request) (reply *service.Reply, err error) {
	h := req.Call.Handover
	deadline, _ := ctx.Deadline()
	shares := []service.Share{{Worker: w.Name, Instance: w.Instance}}
	if task := handOver(ctx, h, req, shares, func(ctx context.Context) { reply, err = r.registry.CallOnce(ctx, w, req, h.Key(0), deadline) }); task != nil {
		return task, nil
	}
	r.registry.Forget(w.Name, w.Instance, h.Key(0))
	return reply, err
}

// handOver waits for the shares of a call. If they are slow it stores their job,
// ends the wait, and returns the task.
func handOver(ctx context.Context, h *service.Handover, req *service.Request, shares []service.Share, wait func(context.Context)) *service.Reply {
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	stored := make(chan *service.Reply, 1)
	timer := time.AfterFunc(h.After, func() {
		task, err := h.Store(req, shares)
		stored <- task
		if err == nil {
			leave()
		}
	})
	wait(ctx)
	if timer.Stop() {
		return nil
	}
	return <-stored
}

// RunOwn runs a round of one of the gateway's own tools: here, unless another
// gateway asked its question. Closing hurry makes a task of it without more waiting.
func (r *Router) RunOwn(ctx context.Context, req *service.Request, hurry <-chan struct{}, handle service.Handler) (*service.Reply, error) {
	c := req.Call
	if c.Worker != "" && c.Worker != r.self.Name() {
		return r.resume(ctx, req)
	}
	if c.Worker = r.self.Name(); c.Handover == nil {
		return handle(ctx, req)
	}
	return r.handOverLocal(ctx, req, hurry, handle)
}

// handOverLocal runs a round in this process, whose worker learns of it only if it is slow.
func (r *Router) handOverLocal(ctx context.Context, req *service.Request, hurry <-chan struct{}, handle service.Handler) (*service.Reply, error) {
	h := req.Call.Handover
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
		case <-hurry:
			slow.Stop()
		}
		hurry = nil
		notify, finish := r.self.Adopt(h.Key(0), req, call.cancel)
		go func() { // ends with the call, which its service's timeout bounds
			<-call.done
			finish(call.reply, call.err)
		}()
		// Until the job is stored, either of them may be the one that lasts.
		call.sink.Store(new(func(n service.Notice) {
			notify(n)
			req.Notify(n)
		}))
		if task, err := h.Store(req, []service.Share{{Worker: r.self.Name(), Instance: r.self.Instance(), Hosts: req.Hosts}}); err == nil {
			call.sink.Store(&notify)
			return task, nil
		}
		defer r.registry.Forget(r.self.Name(), r.self.Instance(), h.Key(0)) // it gets here once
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
	inner.Call, inner.Sink = nil, func(n service.Notice) {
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
