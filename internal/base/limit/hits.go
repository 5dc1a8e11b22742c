package limit

import (
	"log/slog"
	"maps"
	"sync"
	"time"
)

// quiet is how long a limit must go without a hit before it is logged again.
const quiet = time.Minute

// Hits records the limits that one process hits. It is safe for concurrent
// use, and a nil *Hits records nothing.
type Hits struct {
	log *slog.Logger

	mu     sync.Mutex
	counts map[string]uint64
	last   map[string]time.Time
}

// NewHits makes an empty record.
func NewHits(log *slog.Logger) *Hits {
	return &Hits{log: log, counts: map[string]uint64{}, last: map[string]time.Time{}}
}

// Hit counts a hit, and logs the first of each run of them. The name is a
// metric's label, so it must be a constant, such as the limit's inventory key.
// The details are for the log: pairs of keys and values, as slog takes them.
func (h *Hits) Hit(name string, details ...any) {
	if h == nil {
		return
	}
	h.mu.Lock()
	first := time.Since(h.last[name]) > quiet
	h.last[name] = time.Now()
	h.counts[name]++
	h.mu.Unlock()
	if first {
		h.log.With("limit", name).Warn("a limit was hit", details...)
	}
}

// Counts returns how often each limit has been hit.
func (h *Hits) Counts() map[string]uint64 {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.counts)
}
