package router

import (
	"context"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// routed is a service wherever it runs.
type routed struct {
	service.Service
	router *Router
}

func (s routed) Catalog() *service.Catalog {
	own, cache := s.Service.Catalog(), s.router.shown.Load()
	shown, ok := cache.Load(own)
	if !ok {
		shown, _ = cache.LoadOrStore(own, Published(own))
	}
	return shown.(*service.Catalog)
}

// Handle chooses the worker, and notes it in the call's record so that any
// gateway can take the next round there.
func (s routed) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	c := req.Call
	_, remote := s.Service.(*pool)
	switch {
	case c.Worker != "":
		return s.router.resume(ctx, req)
	case c.Tool != nil && c.Tool.OnAll && req.Method == service.CallTool:
		return s.router.spread(ctx, req)
	case remote:
		return s.Service.Handle(ctx, req)
	}
	return s.router.callLocal(ctx, req, s.Service.Handle)
}

func (r *Router) resume(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Call.Worker == r.self.Name() {
		return r.callLocal(ctx, req, service.Route(r.local))
	}
	for _, w := range r.registry.Workers() {
		if _, hosts := w.Info().Services[req.Service]; hosts && w.Name == req.Call.Worker {
			return r.callRemote(ctx, w, req)
		}
	}
	return nil, service.Errorf(service.CodeInvalidParams, "the worker that asked the question is gone: call %s again", req.Name)
}

func (r *Router) callLocal(ctx context.Context, req *service.Request, handle service.Handler) (*service.Reply, error) {
	req.Call.Worker = r.self.Name()
	if req.Call.Handover != nil {
		return r.handOverLocal(ctx, req, handle)
	}
	return handle(ctx, req)
}

func (r *Router) callRemote(ctx context.Context, w *registry.Worker, req *service.Request) (*service.Reply, error) {
	req.Call.Worker = w.Name
	if req.Method != service.Subscribe {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, req.Service, w)
		defer cancel()
	}
	if req.Call.Handover != nil {
		return r.handOverRemote(ctx, w, req)
	}
	return r.registry.Call(ctx, w, req)
}

// withTimeout holds a call to the deadline that its workers announced, so that
// it also covers the wait for a slot, and a worker that never answers.
func withTimeout(ctx context.Context, name string, workers ...*registry.Worker) (context.Context, context.CancelFunc) {
	timeout := registry.Timeout(name, workers...)
	if timeout == 0 { // they have just dropped the service, and will say so
		timeout = time.Minute
	}
	return context.WithTimeoutCause(ctx, timeout, tooSlow(timeout))
}

// tooSlow is worded only if it comes to pass, since every call has one.
type tooSlow time.Duration

func (t tooSlow) Error() string { return t.Unwrap().Error() }

func (t tooSlow) Unwrap() error {
	return service.Errorf(service.CodeTimeout, "the call took longer than %v (the service's timeout, or its worker's limits.call_time)", time.Duration(t))
}
