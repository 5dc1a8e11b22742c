package publish

import (
	"crypto/sha256"
	"maps"
	"math/big"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

// A cache holds the indexes and views, until something changes. Each is built
// outside the lock, so a slow one delays only those who need it.
type cache struct {
	mu      sync.RWMutex
	indexes map[Scope]func() *index
	views   map[viewKey]*slot
	// added counts the slots that were ever added. It is the clock of their use.
	added int64

	stores *stores

	checkNames sync.Once
	longNames  []string
}

func newCache(memory *limit.Memory) *cache {
	return &cache{indexes: map[Scope]func() *index{}, views: map[viewKey]*slot{}, stores: newStores(memory)}
}

type viewKey struct {
	scope    Scope
	audience string
	operator bool
}

// A slot is an audience's view, which is built on first use.
type slot struct {
	build        func() *View
	begun, built atomic.Bool
	used         atomic.Int64
	// latest is the view once it is built. Until then it is nil, or the one
	// from before a catalog changed.
	latest atomic.Pointer[View]
}

// maxSlots bounds the audiences that are remembered.
const maxSlots = 4096

// View returns what the caller sees now.
func (p *Publisher) View(scope Scope, caller service.Caller) *View {
	return p.slot(scope, caller).build()
}

func (p *Publisher) slot(scope Scope, caller service.Caller) *slot {
	c := p.cache.Load()
	key := viewKey{scope, p.config.Guard.Audience(caller), caller.Operator}
	c.mu.RLock()
	s, now := c.views[key], c.added
	ready := s != nil && s.build != nil
	c.mu.RUnlock()
	if ready {
		if s.used.Load() != now {
			s.used.Store(now)
		}
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.views[key] == nil {
		c.makeRoom()
		c.views[key] = new(slot)
	}
	if c.indexes[scope] == nil {
		c.indexes[scope] = sync.OnceValue(func() *index { return p.newIndex(scope, c.stores) })
	}
	s, x := c.views[key], c.indexes[scope]
	s.used.Store(c.added)
	c.added++
	if s.build == nil {
		s.build = sync.OnceValue(func() *View {
			s.begun.Store(true)
			v := x().view(p.visibleTo(x(), caller))
			s.latest.Store(v)
			s.built.Store(true)
			return v
		})
	}
	return s
}

// makeRoom forgets the audience that was seen longest ago if there are too many,
// and with it an index that no other uses.
func (c *cache) makeRoom() {
	if len(c.views) < maxSlots {
		return
	}
	var oldest viewKey
	since, users := c.added+1, map[Scope]int{}
	for key, s := range c.views {
		users[key.scope]++
		if used := s.used.Load(); used < since {
			oldest, since = key, used
		}
	}
	delete(c.views, oldest)
	if users[oldest.scope] == 1 {
		delete(c.indexes, oldest.scope)
	}
}

// view returns the one view that shows these entries.
func (x *index) view(visible *big.Int) *View {
	key := sha256.Sum256(visible.Bytes())
	x.mu.Lock()
	v := x.views[key].Value()
	if v == nil {
		if len(x.views) >= 2*maxSlots {
			maps.DeleteFunc(x.views, func(_ [sha256.Size]byte, p weak.Pointer[View]) bool { return p.Value() == nil })
		}
		v = newView(x, visible)
		x.views[key] = weak.Make(v)
	}
	x.mu.Unlock()
	v.arranged.Do(v.arrange)
	return v
}

// catalogChanged starts a new cache, which remembers the views that were in use.
func (p *Publisher) catalogChanged() {
	for swapped := false; !swapped; { // a change of rules meanwhile leaves nothing to remember
		old, next := p.cache.Load(), newCache(p.config.Memory)
		old.mu.RLock()
		for key, s := range old.views {
			if s.begun.Load() {
				next.views[key] = new(slot)
				next.views[key].latest.Store(s.latest.Load())
			}
		}
		old.mu.RUnlock()
		if swapped = p.cache.CompareAndSwap(old, next); swapped {
			old.stores.retire()
		}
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
