package mcp

import (
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// A callTable holds the open exchanges by id.
type callTable struct {
	mu     sync.Mutex
	lastID int64
	open   map[string]*exchange

	// A server may go on with a call that its caller gave up. For a while,
	// what it asks may therefore be meant for that caller.
	abandonedAt time.Time
	abandonedBy []service.Caller
}

const abandonedFor = time.Minute

func (t *callTable) add(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[string]*exchange{}
	}
	t.lastID++
	x.id = strconv.AppendInt(nil, t.lastID, 10)
	t.open[string(x.id)] = x
}

func (t *callTable) remove(x *exchange, abandoned bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, string(x.id))
	if !abandoned || x.request == nil {
		return
	}
	if time.Since(t.abandonedAt) > abandonedFor {
		t.abandonedBy = nil
	}
	t.abandonedAt = time.Now()
	// Two different callers are enough to make every question ambiguous.
	if by := x.request.Caller; len(t.abandonedBy) == 0 || (len(t.abandonedBy) == 1 && !sameCaller(t.abandonedBy[0], by)) {
		t.abandonedBy = append(t.abandonedBy, by)
	}
}

func sameCaller(a, b service.Caller) bool {
	return a.User == b.User && (a.User != "" || a.Session == b.Session)
}

// find tolerates servers that echo a numeric id or token as a string.
func (t *callTable) find(id json.RawMessage) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[strings.Trim(string(id), `"`)]
}

// sole returns the one call that a message on a shared stream can be about,
// or nil if there is none or it might be about another.
func (t *callTable) sole() (only *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, x := range t.open {
		if x.request != nil && only != nil {
			return nil
		}
		if x.request != nil {
			only = x
		}
	}
	if only != nil && time.Since(t.abandonedAt) <= abandonedFor {
		for _, by := range t.abandonedBy {
			if !sameCaller(by, only.request.Caller) {
				return nil
			}
		}
	}
	return only
}

// Idle reports whether no call is under way.
func (c *Client) Idle() bool {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	for _, x := range c.calls.open {
		if x.request != nil {
			return false
		}
	}
	return true
}
