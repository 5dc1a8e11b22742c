package registry

import (
	"context"
	"strings"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// Names lists the services in sorted order.
func (d *Directory) Names() []string { return d.merged.Names() }

// Watch implements [service.Directory].
func (d *Directory) Watch(changed func()) (stop func()) { return d.merged.Watch(changed) }

// Get returns the named service, or nil.
func (d *Directory) Get(name string) service.Service {
	if svc := d.merged.Get(name); svc != nil {
		return routed{svc, d}
	}
	return nil
}

// routed is a service wherever it runs. It marks the state of a reply that
// needs input with the worker that holds the call, so that any gateway can
// take the next round there.
type routed struct {
	service.Service
	in *Directory
}

func (s routed) Catalog() *service.Catalog {
	own, cache := s.Service.Catalog(), s.in.shown.Load()
	shown, ok := cache.Load(own)
	if !ok {
		shown, _ = cache.LoadOrStore(own, Published(own))
	}
	return shown.(*service.Catalog)
}

func (s routed) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.State != "" {
		return s.in.resume(ctx, req)
	}
	if t := s.Service.Catalog().Tool(req.Name); t != nil && t.OnAll && req.Method == service.CallTool {
		return s.in.registry.spread(ctx, req, t)
	}
	if _, far := s.Service.(*pool); far {
		return s.Service.Handle(ctx, req)
	}
	reply, err := s.in.here(ctx, req, s.Service.Handle)
	return mark(s.in.self.Name(), reply), err
}

func mark(worker string, reply *service.Reply) *service.Reply {
	if reply == nil || !reply.NeedsInput() {
		return reply
	}
	marked := *reply
	marked.State = wire.Token(worker) + "/" + reply.State
	return &marked
}

func (d *Directory) resume(ctx context.Context, req *service.Request) (*service.Reply, error) {
	token, state, _ := strings.Cut(req.State, "/")
	name, next := wire.Name(token, 0), *req
	next.State = state
	if name == d.self.Name() {
		reply, err := d.here(ctx, &next, service.Route(d.local))
		return mark(name, reply), err
	}
	for _, w := range d.registry.Workers() {
		if _, hosts := w.Info().Services[req.Service]; hosts && w.Name == name {
			return d.registry.round(ctx, w, &next)
		}
	}
	return nil, service.Errorf(service.CodeInvalidParams, "the worker that asked the question is gone: call %s again", req.Name)
}

// round is a gateway's call to another worker.
func (r *Registry) round(ctx context.Context, w *Worker, req *service.Request) (*service.Reply, error) {
	if req.Method != service.Subscribe {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, req.Service, w)
		defer cancel()
	}
	reply, err := r.there(ctx, w, req)
	return mark(w.Name, reply), err
}
