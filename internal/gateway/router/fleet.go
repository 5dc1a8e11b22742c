package router

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A fleet is the sites of a service that has several, as they are published.
type fleet struct {
	// others leaves out this process, unless as a site that is away.
	others registry.Sites
	self   string

	mu     sync.Mutex // orders the writers of latest
	latest atomic.Pointer[view]
	logged []string
}

// A view is the union of a fleet with the catalog that is shown first.
type view struct {
	first *service.Catalog
	registry.Union
}

// updateFleets takes the hosts of each service on other workers. The router's mutex is held.
func (r *Router) updateFleets(hosts map[string][]host) (changed bool) {
	self := ""
	for _, w := range r.registry.Workers() {
		if w.Instance == r.self.Instance() {
			self = w.Name // the worker's own is not safe to read until it has joined
		}
	}
	before, fleets := *r.fleets.Load(), map[string]*fleet{}
	for _, name := range slices.AppendSeq(r.local.Names(), maps.Keys(hosts)) {
		var live registry.Sites
		for _, h := range hosts[name] {
			live = append(live, registry.Site{Name: h.worker.Name, Worker: h.worker, Catalog: h.catalog})
		}
		sites, old := r.registry.WithExpected(name, live), before[name]
		local := r.local.Get(name) != nil
		switch {
		case fleets[name] != nil || len(sites) == 0 || len(sites) == 1 && (!local || sites[0].Name == self):
			continue
		case old != nil && old.self == self && slices.Equal(old.others, sites):
			fleets[name] = old
			continue
		}
		fleets[name], changed = &fleet{others: sites, self: self}, true
		if old != nil {
			old.mu.Lock()
			fleets[name].logged = old.logged
			old.mu.Unlock()
		}
	}
	r.fleets.Store(&fleets)
	return changed || len(fleets) != len(before)
}

// view is nil for a service that has one site.
func (s routed) view() *view {
	f := (*s.router.fleets.Load())[s.name]
	if f == nil {
		return nil
	}
	first := s.Service.Catalog()
	if v := f.latest.Load(); v != nil && v.first == first {
		return v
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if v := f.latest.Load(); v != nil && v.first == first {
		return v
	}
	sites := f.others
	if _, remote := s.Service.(*pool); !remote && first.State == service.Ready {
		sites = slices.DeleteFunc(slices.Clone(sites), func(site registry.Site) bool { return site.Name == f.self })
	}
	v := &view{first, sites.Union(first)}
	v.Catalog = Published(v.Catalog)
	for _, difference := range v.Differences {
		if !slices.Contains(f.logged, difference) {
			s.router.log.Warn("workers define a service differently: bring their inventories in line", "service", s.name, "difference", difference)
		}
	}
	f.logged = v.Differences
	f.latest.Store(v)
	return v
}

// Differences says how the workers' definitions differ, other than by an enum.
func (s routed) Differences() []string {
	if v := s.view(); v != nil {
		return v.Differences
	}
	return nil
}
