package guard

import (
	"maps"
	"slices"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// InToolset reports whether a toolset holds one of a catalog's tools, prompts or
// resources. It must hold a URI however a server may read it.
func (g *Guard) InToolset(set *inventory.Toolset, catalog *service.Catalog, method service.Method, svc, name string) bool {
	return g.rules.Load().Plan(service.Caller{}, catalog, method, svc, name).InToolset(set)
}

// InToolset is [Guard.InToolset] for the plan's target.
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
