package guard

import (
	"maps"
	"slices"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Toolsets gives an inventory's toolsets the form that a publisher takes.
func (g *Guard) Toolsets(sets map[string]inventory.Toolset) map[string]publish.Toolset {
	published := make(map[string]publish.Toolset, len(sets))
	for name, set := range sets {
		published[name] = publish.Toolset{
			Instructions: set.Instructions, Naming: publish.Naming{Style: publish.NamingStyle(set.Naming), Max: set.MaxName}, MayUse: set.MayUse,
			Holds: func(catalog *service.Catalog, method service.Method, svc, name string) bool {
				return g.rules.Load().Plan(service.Caller{}, catalog, method, svc, name).InToolset(&set)
			},
			Excludes: func(catalog *service.Catalog, svc, uri string) bool {
				return !g.rules.Load().Plan(service.Caller{}, catalog, service.ReadResource, svc, uri).InToolset(&inventory.Toolset{Exclude: set.Exclude})
			},
		}
	}
	return published
}

// InToolset reports whether a toolset holds the plan's tool, prompt or resource.
// It must hold a URI however a server may read it.
func (p *Plan) InToolset(set *inventory.Toolset) bool {
	if p.gone {
		return set.CoversMissing(p.Service, p.Names[0])
	}
	outside := func(names []string) bool { return !set.Covers(p.Service, p.Tool, names...) }
	return p.Unclear == nil && !outside(p.Names) && !slices.ContainsFunc(p.plain, outside)
}

func (l *linter) toolsets() {
	for _, name := range slices.Sorted(maps.Keys(l.inv.Gateway.Toolsets)) {
		set := l.inv.Gateway.Toolsets[name]
		if slices.Contains(l.services, name) { // a worker's or a Go app's, which loading cannot know of
			l.add(false, set.At, "the toolset %q has the name of a service, which is therefore not at /mcp/%s: rename one of them", name, name)
		}
		for _, s := range slices.Concat(set.Include, set.Exclude) {
			l.selector(&s, "toolset")
		}
	}
}
