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

// Onward resolves the name that a [Forwarder] was given, which must be that of
// a service's tool.
func (p *Publisher) Onward(ctx context.Context, via *service.Request, name string) (Route, error) {
	r := Route{publisher: p, view: p.viewFor(Scope(via.Door.Scope), via.Caller, Tools, name), kind: Tools, name: name}
	if r.view.own(name) != nil && r.view.Find(Tools, name) == nil {
		return r, service.Errorf(service.CodeInvalidParams, "%s is not called through %s: call it directly", name, via.Name)
	}
	return r.resolve(ctx, via.Caller)
}

func (r Route) resolve(ctx context.Context, caller service.Caller) (Route, error) {
	p, scope, kind, name := r.publisher, r.view.index.scope, r.kind, r.name
	if r.Entry = r.view.index.resolve(kind, name); r.Entry != nil {
		return r, nil
	}
	_ = p.awaitComplete(ctx, func() bool { return p.View(scope, caller).index.resolve(kind, name) != nil }) // unknown says so too
	ctx, cancel := context.WithTimeout(ctx, startWait)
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
func (r Route) Visible() bool { return r.view.shows(r.Entry) }

// hidden reports whether the entry is in a list, but not in the caller's.
func (r Route) hidden() bool {
	return r.Entry.own == nil && !r.Visible() && r.view.index.byName[r.kind][r.name] != nil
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
			return nil, p.Busy(req.Caller)
		}
		defer p.calls.Unassign(owner, e.Service)
	}
	reply, err := p.pass(ctx, &routed.Request)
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
		reply = e.wrap(reply, req.Door.Stateless)
	}
	return reply, err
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
	entries := r.view.Entries(r.kind)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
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

// qualified starts a URI that names its service, as toolfab://<service>/<uri>.
const qualified = "toolfab://"

func qualify(svc, uri string) string { return qualified + svc + "/" + uri }

// resolve finds the entry for a name. A resource need not be listed: a template
// may describe it, or a tool may have linked to it.
func (x *index) resolve(kind Kind, name string) *Entry {
	if e := x.byName[kind][name]; e != nil || kind <= Prompts {
		return e
	}
	if e := x.unlisted(name); e != nil && x.holds(kind, e) {
		return e
	}
	return nil
}

func (x *index) unlisted(name string) *Entry {
	if rest, ok := strings.CutPrefix(name, qualified); ok {
		if svc, uri, ok := strings.Cut(rest, "/"); ok && x.catalogs[svc] != nil {
			return &Entry{Name: name, Service: svc, OwnName: uri}
		}
	}
	if svc := x.owner(name); svc != "" {
		return &Entry{Name: name, Service: svc, OwnName: name}
	}
	return nil
}

// owner picks the service whose template shares the longest fixed start with a
// URI, or else the only one that has resources of its scheme.
func (x *index) owner(uri string) (svc string) {
	longest := 0
	for _, e := range x.entries[Templates] {
		if start, _, _ := strings.Cut(e.Name, "{"); len(start) > longest && strings.HasPrefix(uri, start) {
			svc, longest = e.Service, len(start)
		}
	}
	if svc != "" {
		return svc
	}
	if len(x.services) == 1 && x.catalogs[x.services[0]].State == service.Ready {
		return x.services[0]
	}
	scheme, _, _ := strings.Cut(uri, ":")
	for _, e := range slices.Concat(x.entries[Resources], x.entries[Templates]) {
		if strings.HasPrefix(e.OwnName, scheme+":") {
			if svc != "" && svc != e.Service {
				return ""
			}
			svc = e.Service
		}
	}
	return svc
}

func (x *index) starting() bool {
	return slices.ContainsFunc(x.services, func(name string) bool { return x.catalogs[name].State == service.Starting })
}

// mayOwn reports whether a name would be a service's, were that service up.
func (x *index) mayOwn(svc, name string) bool {
	return len(x.services) == 1 || strings.HasPrefix(name, "service_"+svc+"__task_") || strings.HasPrefix(name, svc+"_")
}
