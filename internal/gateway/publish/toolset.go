package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// A Scope is what a door shows: [Merged], one service under its own names, or a toolset.
type Scope string

// Merged is the scope of all services together, renamed.
const Merged Scope = ""

const toolsetPrefix = "toolset/"

// ServiceScope is the scope of a service. No name makes it a toolset's.
func ServiceScope(name string) Scope { return Scope(strings.ReplaceAll(name, "/", "%2F")) }

// ToolsetScope is the scope of a toolset. It is empty while there is no such toolset.
func ToolsetScope(name string) Scope { return Scope(toolsetPrefix + name) }

// Toolset returns the name of the toolset, if it is the scope of one.
func (s Scope) Toolset() (name string, ok bool) { return strings.CutPrefix(string(s), toolsetPrefix) }

// Merges reports whether it shows services together, renamed.
func (s Scope) Merges() bool { return s == Merged || strings.HasPrefix(string(s), toolsetPrefix) }

// A Toolset is a named part of what is published.
type Toolset struct {
	// Instructions replace those of the services, and Naming the publisher's, where they are set.
	Instructions string
	Naming       Naming
	// MayUse reports whether it could hold something of a service, whatever that offers.
	MayUse func(svc string) bool
	// Holds reports whether it has one of a catalog's tools, prompts or resources.
	Holds func(catalog *service.Catalog, method service.Method, svc, name string) bool
	// Excludes reports whether it refuses a resource even to a tool that leads to it.
	Excludes func(catalog *service.Catalog, svc, uri string) bool
}

// UseToolsets puts toolsets in force, by name.
func (p *Publisher) UseToolsets(sets map[string]Toolset) {
	byScope := make(map[Scope]*Toolset, len(sets))
	for name, set := range sets {
		byScope[ToolsetScope(name)] = &set
	}
	p.toolsets.Store(&byScope)
	p.reset()
}

// Toolsets lists the scopes of the toolsets, by name.
func (p *Publisher) Toolsets() []Scope { return slices.Sorted(maps.Keys(*p.toolsets.Load())) }

// ScopeAt is the scope of /mcp/<name>. A toolset comes first, so that a worker
// cannot take over its URL by offering a service of that name.
func (p *Publisher) ScopeAt(name string) Scope {
	if name != "" && p.toolset(ToolsetScope(name)) != nil {
		return ToolsetScope(name)
	}
	return ServiceScope(name)
}

func (p *Publisher) toolset(scope Scope) *Toolset { return (*p.toolsets.Load())[scope] }

// Reaches reports whether what a tool has left behind, a task or a kept result,
// may be asked for in a scope. Only a toolset narrows that.
func (p *Publisher) Reaches(scope Scope, svc, tool string) bool {
	_, narrow := scope.Toolset()
	return !narrow || p.holds(scope, service.CallTool, svc, tool)
}

// holds asks the toolset and the catalog of this moment.
func (p *Publisher) holds(scope Scope, method service.Method, svc, name string) bool {
	set := p.toolset(scope)
	return set != nil && set.Holds(p.catalog(svc), method, svc, name)
}

// holdsVia is holds for a resource that a tool or a prompt, which may be nil, has led to.
func (p *Publisher) holdsVia(scope Scope, via *Entry, svc, uri string) bool {
	set, catalog := p.toolset(scope), p.catalog(svc)
	return set != nil && via != nil && set.Holds(catalog, via.kind().Method(), svc, via.OwnName) && !set.Excludes(catalog, svc, uri)
}

// catalog is empty for a service that no worker has now.
func (p *Publisher) catalog(svc string) *service.Catalog {
	if s := p.config.Services.Get(svc); s != nil {
		return s.Catalog()
	}
	return new(service.Catalog)
}

// pass hands a request to the chain. A subscription has no end of its own, so
// one through a toolset ends when that no longer holds its resource, or the entry
// via which it was reached.
func (p *Publisher) pass(ctx context.Context, req *service.Request, via *Entry) (*service.Reply, error) {
	scope := Scope(req.Door.Scope)
	if _, narrow := scope.Toolset(); !narrow || req.Method != service.Subscribe {
		return p.config.Chain(ctx, req)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	svc, uri := req.Service, req.Name
	check := func() {
		if !p.holds(scope, service.ReadResource, svc, uri) && !p.holdsVia(scope, via, svc, uri) {
			cancel(service.ErrHidden)
		}
	}
	defer p.Watch(check)()
	check() // the toolset may have changed before the watch began
	reply, err := p.config.Chain(ctx, req)
	if errors.Is(context.Cause(ctx), service.ErrHidden) {
		return nil, service.ErrHidden
	}
	return reply, err
}

// within is the naming of a toolset, which may be nil.
func (s Naming) within(set *Toolset) Naming {
	if set == nil {
		return s
	}
	return Naming{Style: cmp.Or(set.Naming.Style, s.Style), Max: cmp.Or(set.Naming.Max, s.Max)}
}
