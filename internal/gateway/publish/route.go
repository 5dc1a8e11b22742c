package publish

import (
	"context"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// startPatience is how long an unknown name waits for services that are starting.
const startPatience = 15 * time.Second

// A Route carries a request for one published name through the guards.
type Route struct {
	// Entry is what the name stands for, even if the caller may not see it.
	Entry *Entry

	publisher *Publisher
	view      *View
	kind      Kind
	name      string
}

// Route resolves a published name or URI for a caller.
func (p *Publisher) Route(ctx context.Context, scope Scope, caller service.Caller, kind Kind, name string) (Route, error) {
	r := Route{publisher: p, view: p.View(scope, caller), kind: kind, name: name}
	if r.Entry = r.view.own[name]; r.Entry != nil && kind == Tools {
		return r, nil
	}
	return r.resolve(ctx, caller)
}

// Onward resolves the name that a [Forwarder] was given, which must be that of
// a service's tool.
func (r Route) Onward(ctx context.Context, caller service.Caller, name string) (Route, error) {
	if r.name = name; r.view.own[name] != nil && r.view.Find(Tools, name) == nil {
		return r, service.Errorf(service.CodeInvalidParams, "%s is not called through %s: call it directly", name, r.Entry.Name)
	}
	return r.resolve(ctx, caller)
}

func (r Route) resolve(ctx context.Context, caller service.Caller) (Route, error) {
	p, scope, kind, name := r.publisher, r.view.index.scope, r.kind, r.name
	if r.Entry = r.view.index.resolve(kind, name); r.Entry != nil {
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	changes, stop := service.Changes(p.Watch)
	defer stop()
	for {
		r.view = p.View(scope, caller)
		if r.Entry = r.view.index.resolve(kind, name); r.Entry != nil {
			return r, nil
		}
		if !r.view.index.starting() {
			return r, r.unknown(caller)
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return r, r.unknown(caller)
		}
	}
}

// Visible reports whether the caller has the entry in its list.
func (r Route) Visible() bool { return r.view.visible[r.Entry] }

// Handle is a [service.Handler] that fills in the request's Service and Name.
func (r Route) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	routed := *req
	routed.Service, routed.Name = r.Entry.Service, r.Entry.Task
	if config := &r.publisher.config; r.Entry.own != nil {
		routed.Service, routed.TakesTask = inventory.BuiltinService, false
		return service.Chain(config.Guard.Count(r.Entry.own), config.Middleware...)(ctx, &routed)
	}
	reply, err := r.publisher.handler(ctx, &routed)
	if errors.Is(err, service.ErrHidden) {
		return nil, r.unknown(req.Caller)
	}
	return reply, err
}

// Catalog is that of the entry's service.
func (r Route) Catalog() *service.Catalog { return r.view.index.catalogs[r.Entry.Service] }

// unknown is the same error for what is missing and for what is hidden.
func (r Route) unknown(caller service.Caller) error {
	names := make([]string, len(r.view.entries[r.kind]))
	for i, e := range r.view.entries[r.kind] {
		names[i] = e.Name
	}
	err := service.Unknown(r.kind.noun(), r.name, names)
	if r.kind >= Resources {
		err.Data = rawjson.Object{{Name: "uri", Value: rawjson.Quote(r.name)}}.JSON()
	}
	for _, name := range r.view.index.services {
		// Its cause may quote the server, so it stays in the log and the status.
		if r.view.index.catalogs[name].State == service.Down && r.view.index.mayOwn(name, r.name) && r.publisher.Sees(caller, name) {
			return service.Errorf(service.CodeUnavailable, "service %q is down, so %s %q is not available: get_status says why", name, r.kind.noun(), r.name)
		}
	}
	return err
}
