// Package limit shares a bound fairly among its users, and reports when a limit
// is hit.
package limit

import "sync"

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

	mu   sync.Mutex
	used int64
	held counts[string]
}

// NewShare makes a bound of the given size, in any unit.
func NewShare(size int64) *Share { return &Share{size: size, held: counts[string]{}} }

// Size is the whole bound.
func (s *Share) Size() int64 { return s.size }

// Used is how much all owners hold.
func (s *Share) Used() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Held is how much one owner holds.
func (s *Share) Held(owner string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[owner]
}

// Take takes n for an owner, or reports false. Give must follow true.
func (s *Share) Take(owner string, n int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !Fair(s.size, s.used, s.held[owner], n) {
		return false
	}
	s.used += n
	s.held.add(owner, n)
	return true
}

// Give returns what an owner took.
func (s *Share) Give(owner string, n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used -= n
	s.held.add(owner, -n)
}
