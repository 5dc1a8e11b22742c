package publish

import (
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/service"
)

// A cache holds the indexes and views, until something changes. Each is built
// outside the lock, so a slow one delays only those who need it.
type cache struct {
	mu      sync.RWMutex
	indexes map[Scope]func() *index
	views   map[viewKey]*slot
}

type viewKey struct {
	scope    Scope
	audience string
	operator bool
}

// A slot is a view that is built on first use.
type slot struct {
	build        func() *View
	begun, built atomic.Bool
	// latest is the view once it is built. Until then it is nil, or the one
	// from before a catalog changed.
	latest atomic.Pointer[View]
}

const maxViews = 256

// View returns what the caller sees now.
func (p *Publisher) View(scope Scope, caller service.Caller) *View {
	return p.slot(scope, caller).build()
}

func (p *Publisher) slot(scope Scope, caller service.Caller) *slot {
	c := p.cache.Load()
	key := viewKey{scope, p.config.Guard.Audience(caller), caller.Operator}
	c.mu.RLock()
	s := c.views[key]
	ready := s != nil && s.build != nil
	c.mu.RUnlock()
	if ready {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.views == nil || len(c.views) > maxViews {
		c.views = map[viewKey]*slot{}
	}
	if c.indexes == nil || len(c.indexes) > maxViews {
		c.indexes = map[Scope]func() *index{}
	}
	if c.views[key] == nil {
		c.views[key] = new(slot)
	}
	if c.indexes[scope] == nil {
		c.indexes[scope] = sync.OnceValue(func() *index { return p.newIndex(scope) })
	}
	s, x := c.views[key], c.indexes[scope]
	if s.build == nil {
		s.build = sync.OnceValue(func() *View {
			s.begun.Store(true)
			v := p.newView(x(), caller)
			s.latest.Store(v)
			s.built.Store(true)
			return v
		})
	}
	return s
}

// catalogChanged starts a new cache, which remembers the views that were in use.
func (p *Publisher) catalogChanged() {
	for swapped := false; !swapped; { // a change of rules meanwhile leaves nothing to remember
		old, next := p.cache.Load(), &cache{views: map[viewKey]*slot{}}
		old.mu.RLock()
		for key, s := range old.views {
			if s.begun.Load() {
				next.views[key] = new(slot)
				next.views[key].latest.Store(s.latest.Load())
			}
		}
		old.mu.RUnlock()
		swapped = p.cache.CompareAndSwap(old, next)
	}
	p.Fire()
}

// viewFor is View for a request. While another goroutine builds the new view,
// the old one serves a name whose own service has not changed.
func (p *Publisher) viewFor(scope Scope, caller service.Caller, kind Kind, name string) *View {
	s := p.slot(scope, caller)
	if v := s.latest.Load(); v != nil && s.begun.Load() && !s.built.Load() {
		if e := v.index.byName[kind][name]; e != nil {
			if svc := p.config.Services.Get(e.Service); svc != nil && svc.Catalog() == v.index.catalogs[e.Service] {
				return v
			}
		}
	}
	return s.build()
}
