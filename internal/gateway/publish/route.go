package publish

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// startWait is how long an unknown name waits for services that are starting.
const startWait = 15 * time.Second

// A Route carries a request for one published name to the chain.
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
	r := Route{publisher: p, view: p.viewFor(scope, caller, kind, name), kind: kind, name: name}
	if own := r.view.own(name); own != nil && kind == Tools {
		r.Entry = own
		return r, nil
	}
	return r.resolve(ctx, caller)
}

// Onward resolves the name that a [Forwarder] was given, which must be the
// published name of a service's tool that a model may call.
func (p *Publisher) Onward(ctx context.Context, via *service.Request, name string) (Route, error) {
	r := Route{publisher: p, view: p.viewFor(Scope(via.Door.Scope), via.Caller, Tools, name), kind: Tools, name: name}
	if r.view.own(name) != nil && r.view.Find(Tools, name) == nil {
		return r, service.Errorf(service.CodeInvalidParams, "%s is not called through %s: call it directly", name, via.Name)
	}
	r, err := r.resolve(ctx, via.Caller)
	switch {
	case err != nil:
		return r, err
	case r.view.index.byName[Tools][name] == nil: // a name that only a page uses
		return r, r.unknown(via.Caller)
	case r.Visible() && !r.Entry.Tool.ForModel():
		return r, service.Errorf(service.CodeInvalidParams, "%s is only for its app's page to call: find another tool with search_tools", name)
	}
	return r, nil
}

// OwnRoute leads to one of the gateway's own tools, whether or not the caller's list has it.
func (p *Publisher) OwnRoute(via *service.Request, own *Entry) Route {
	return Route{Entry: own, publisher: p, view: p.View(Scope(via.Door.Scope), via.Caller), kind: Tools, name: own.Name}
}

// find looks for the name in the route's view.
func (r *Route) find(ctx context.Context, caller service.Caller) bool {
	if r.Entry = r.view.index.resolve(r.kind, r.name); r.Entry == nil && r.kind == Tools {
		r.Entry = r.view.calledByPage(r.name)
	}
	if r.Entry == nil {
		r.Entry = r.signedLink(ctx, caller.User)
	}
	return r.Entry != nil
}

func (r Route) resolve(ctx context.Context, caller service.Caller) (Route, error) {
	if r.find(ctx, caller) {
		return r, nil
	}
	return r.await(ctx, caller)
}

// await looks again as workers are listed and services start.
func (r Route) await(ctx context.Context, caller service.Caller) (Route, error) {
	p, scope := r.publisher, r.view.index.scope
	found := func() bool {
		r.view = p.View(scope, caller)
		return r.find(ctx, caller)
	}
	_ = p.awaitComplete(ctx, found) // unknown says so too
	ctx, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	changes, stop := service.Changes(p.Watch)
	defer stop()
	for {
		if found() {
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
func (r Route) Visible() bool { return r.view.shows(r.Entry) }

// hidden reports whether the entry is in a list, but not in the caller's.
func (r Route) hidden() bool {
	return r.Entry.own == nil && !r.Visible() && r.Entry.bit != 0
}

// Handle is a [service.Handler]. It fills in the request's Service and Name,
// starts its record, and passes it to the chain.
func (r Route) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	e := r.Entry
	routed := &struct { // one allocation for both
		service.Request
		record service.Call
	}{Request: *req}
	routed.Service, routed.Name, routed.Door.Scope, routed.Call = e.Service, e.OwnName, string(r.view.index.scope), &routed.record
	if req.Door.Script != nil {
		routed.record.Parent = req.Door.Script.ID
	}
	if req.Method == service.CallTool && !r.publisher.config.Verbatim {
		if args, err := e.ownArguments(req, r.publisher.config.MaxDepth); err == nil {
			routed.Args = args
		} else if r.Visible() {
			return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", e.ShortName, err), nil
		}
	}
	if e.forwards {
		return e.own.Handle(ctx, &routed.Request)
	}
	if e.own != nil {
		routed.record.Service, routed.record.Tool = e.own, e.Tool
	}
	p, owner := r.publisher, req.Caller.Owner()
	// A request that was abandoned or is hidden never waits for its service, and
	// subscriptions come many to a request.
	if req.Method != service.Subscribe && req.Answers.Get(service.AnswerAbandoned) == nil && !r.hidden() {
		if !p.calls.Assign(owner, e.Service) {
			return nil, busy{p.Busy(req.Caller)}
		}
		defer p.calls.Unassign(owner, e.Service)
	}
	reply, err := p.pass(ctx, &routed.Request, e.via)
	if err == nil && reply.Limit != "" {
		p.Hit(reply.Limit, req.Caller)
	}
	switch {
	case errors.Is(err, service.ErrHidden):
		_ = p.awaitComplete(ctx, func() bool { return false }) // as long as a missing name would
		return nil, hidden{r.unknown(req.Caller)}
	case err != nil:
		p.Exceeded(err, req.Caller)
	case req.Door.MCP:
		reply = r.withLinks(ctx, req, e.wrap(reply, req.Door.Stateless))
	}
	if r.hidden() { // an id would tell it from a missing name
		return reply, err
	}
	return service.Identify(routed.record.ID, reply, err)
}

// hidden is worded as the error that it wraps, and matches [service.ErrHidden].
type hidden struct{ error }

func (h hidden) Unwrap() []error { return []error{h.error, service.ErrHidden} }

// Catalog is that of the entry's service.
func (r Route) Catalog() *service.Catalog { return r.view.index.catalogs[r.Entry.Service] }

// unknown is the same error for what is missing and for what is hidden.
func (r Route) unknown(caller service.Caller) error {
	if r.publisher.config.Incomplete() {
		return errIncomplete
	}
	if err := r.view.sharedName(r.name); err != nil && r.kind == Tools {
		return err
	}
	var names []string
	for _, e := range r.view.Entries(r.kind) {
		if e.Tool == nil || e.Tool.ForModel() {
			names = append(names, e.Name)
		}
	}
	err := service.Unknown(r.kind.Noun(), r.name, names)
	if r.kind >= Resources {
		err.Data = rawjson.Object{{Name: "uri", Value: rawjson.Quote(r.name)}}.JSON()
	}
	for _, name := range r.view.index.services {
		// Its cause may quote the server, so it stays in the log and the status.
		if r.view.index.catalogs[name].State == service.Down && r.view.index.mayOwn(name, r.name) && r.publisher.Sees(caller, name) {
			return service.Errorf(service.CodeUnavailable, "service %q is down, so %s %q is not available: get_status says why", name, r.kind.Noun(), r.name)
		}
	}
	return err
}

// resolve finds the entry for a name. A resource need not be listed: a template
// may describe it, or a tool may have linked to it.
func (x *index) resolve(kind Kind, name string) *Entry {
	if e := x.byName[kind][name]; e != nil || kind == Prompts {
		return e
	}
	if kind == Tools {
		return x.calledByPage(name)
	}
	e := x.unlisted(name)
	if e == nil || x.holds(kind, e) {
		return e
	}
	if tools := x.apps.tools[resource{e.Service, e.OwnName}]; tools != nil {
		return x.admit(e, tools[0]) // a page goes with its tool
	}
	return nil
}

func (x *index) starting() bool {
	return slices.ContainsFunc(x.services, func(name string) bool { return x.catalogs[name].State == service.Starting })
}

// mayOwn reports whether a name would be a service's, were that service up.
func (x *index) mayOwn(svc, name string) bool {
	return len(x.services) == 1 || strings.HasPrefix(name, "service_"+svc+"__task_") || strings.HasPrefix(name, svc+"_")
}
