package publish

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/limit"
)

// Derive returns what build works out from a view, and remembers it while there
// is room. Each view has one value of each type. build also gives its size in bytes.
func Derive[T any](v *View, build func() (T, int)) T {
	return remember(&v.index.stores.derived, v, (*T)(nil), build)
}

// stores hold what is made for the views of one cache. They have room for a few
// copies of the list, however many views there are.
type stores struct {
	// Pages are quick to make again, so they may not push out a search index.
	pages, derived store
	// listSize is the bytes of the longest list of any index.
	listSize atomic.Int64
	retired  atomic.Bool
}

func newStores(memory *limit.Memory) *stores {
	s := new(stores)
	room := func(copies, most int64) func() int {
		return func() int {
			if s.retired.Load() {
				return 0
			}
			return int(min(max(copies*s.listSize.Load(), 2<<20), most))
		}
	}
	s.pages.limit, s.derived.limit = room(2, memory.Part(32, 64<<20)), room(4, memory.Part(16, 96<<20))
	return s
}

func (s *stores) noteList(size int) {
	for known := s.listSize.Load(); known < int64(size) && !s.listSize.CompareAndSwap(known, int64(size)); {
		known = s.listSize.Load()
	}
}

// retire frees what outdated views hold, as those may route calls for a while yet.
func (s *stores) retire() {
	s.retired.Store(true)
	s.pages.count(new(item), 0)
	s.derived.count(new(item), 0)
}

// A store holds what was made for views, up to a number of bytes. What was used
// longest ago goes first. It is safe for concurrent use.
type store struct {
	limit func() int

	mu     sync.Mutex
	items  map[itemKey]*list.Element
	recent list.List // of *item, the latest first
	size   int
}

type itemKey struct {
	view *View
	what any
}

type item struct {
	key   itemKey
	build sync.Once
	value any
	size  int
}

// remember builds outside the lock, and once for all who ask meanwhile.
func remember[T any](s *store, v *View, what any, build func() (T, int)) T {
	it := s.use(itemKey{v, what})
	it.build.Do(func() {
		value, size := build()
		it.value = value
		s.count(it, size+v.size()) // the key holds on to the view
	})
	return it.value.(T)
}

func (s *store) use(key itemKey) *item {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.items[key]; e != nil {
		s.recent.MoveToFront(e)
		return e.Value.(*item)
	}
	if s.items == nil {
		s.items = map[itemKey]*list.Element{}
	}
	it := &item{key: key}
	s.items[key] = s.recent.PushFront(it)
	return it
}

// count makes room for an item that has been built. That one stays even if it
// is too large alone, or each request would build it again.
func (s *store) count(built *item, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	built.size, s.size = size, s.size+size
	for e := s.recent.Back(); e != nil && s.size > s.limit(); {
		it, newer := e.Value.(*item), e.Prev()
		if it != built && it.size > 0 { // else it is still being built
			s.recent.Remove(e)
			delete(s.items, it.key)
			s.size -= it.size
		}
		e = newer
	}
}
