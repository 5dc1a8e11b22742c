// Package limit shares a bound fairly among its users, and reports when a limit
// is hit.
package limit

import (
	"container/list"
	"context"
	"sync"
)

// Fair reports whether an owner may take n more of a bound, of which it has
// held and all owners together have used. It must leave a third as much free as
// it has held. So one owner alone gets three quarters, the next three quarters
// of the rest, and an owner that holds nothing gets whatever fits.
func Fair(size, used, held, n int64) bool {
	free := size - used - n
	return free >= 0 && free >= third(held)
}

func third(n int64) int64 { return (n + 2) / 3 }

// A Share is a bound that owners take from as [Fair] allows. It is safe for
// concurrent use.
type Share struct {
	size int64

	mu      sync.Mutex
	used    int64
	held    map[string]int64
	waiting list.List // of *waiter, oldest first
}

type waiter struct {
	owner   string
	n       int64
	granted chan struct{}
}

// NewShare makes a bound of the given size, in any unit.
func NewShare(size int64) *Share { return &Share{size: size, held: map[string]int64{}} }

// Size is the whole bound.
func (s *Share) Size() int64 { return s.size }

// Used is how much all owners hold.
func (s *Share) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Take takes n for an owner, or reports false. Give must follow true.
func (s *Share) Take(owner string, n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(owner, n)
}

func (s *Share) take(owner string, n int64) bool {
	if !Fair(s.size, s.used, s.held[owner], n) {
		return false
	}
	s.add(owner, n)
	return true
}

func (s *Share) add(owner string, n int64) {
	s.used += n
	if s.held[owner] += n; s.held[owner] == 0 {
		delete(s.held, owner)
	}
}

// Wait is Take that waits for room until the context ends. An owner that waits
// does not hold up the others. The caller bounds how many wait.
func (s *Share) Wait(ctx context.Context, owner string, n int64) error {
	s.mu.Lock()
	if s.take(owner, n) {
		s.mu.Unlock()
		return nil
	}
	w := &waiter{owner, n, make(chan struct{})}
	place := s.waiting.PushBack(w)
	s.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-w.granted:
		s.give(owner, n)
	default:
		s.waiting.Remove(place)
	}
	return context.Cause(ctx)
}

// Give returns what an owner took.
func (s *Share) Give(owner string, n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.give(owner, n)
}

func (s *Share) give(owner string, n int64) {
	s.add(owner, -n)
	for next := s.waiting.Front(); next != nil; {
		place := next
		next = next.Next()
		if w := place.Value.(*waiter); s.take(w.owner, w.n) {
			s.waiting.Remove(place)
			close(w.granted)
		}
	}
}
