package console

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/service"
)

// This file remembers a gateway's recent calls, in a fixed amount of memory.

const (
	// historySize is how many calls are remembered, and again how many that went wrong.
	historySize = 200

	maxRunning   = 4096
	maxArguments = 4 << 10
	// forgotten is when a call is no longer shown as running. Its end may never
	// be heard here, since another gateway can take its next round.
	forgotten = time.Hour
)

// A History is safe for concurrent use. The zero value is empty.
type History struct {
	mu      sync.Mutex
	running map[string]*audit.Event
	spare   []*audit.Event // of calls that have ended, for reuse
	// A busy gateway's successes would push out the calls that matter most.
	ended, troubled ring
	slots           [slotCount]*slot
}

type ring struct {
	events []audit.Event
	next   int
}

func (r *ring) add(e *audit.Event) {
	if len(r.events) < historySize {
		r.events = append(r.events, *e)
		return
	}
	r.events[r.next], r.next = *e, (r.next+1)%historySize
}

func (r *ring) newestFirst() []audit.Event {
	events := slices.Concat(r.events[r.next:], r.events[:r.next])
	slices.Reverse(events)
	return events
}

// Add takes the start or the end of a call. It is on every call's path, so it
// allocates nothing and reads no clock.
func (h *History) Add(e audit.Event) {
	if len(e.Arguments) > maxArguments {
		e.Arguments = rawjson.Quote("(too long for the console: see toolfab audit)")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.Outcome == "" {
		h.start(&e)
		return
	}
	if begun := h.running[e.ID]; begun != nil {
		delete(h.running, e.ID)
		h.spare = append(h.spare, begun)
	}
	h.ended.add(&e)
	if e.Outcome != service.OK && e.Outcome != service.Tasked {
		h.troubled.add(&e)
	}
	h.count(&e)
}

func (h *History) start(e *audit.Event) {
	if len(h.running) >= maxRunning {
		return
	}
	if h.running == nil {
		h.running = map[string]*audit.Event{}
	}
	if len(h.spare) == 0 {
		h.spare = append(h.spare, new(audit.Event))
	}
	last := len(h.spare) - 1
	*h.spare[last] = *e
	h.running[e.ID], h.spare = h.spare[last], h.spare[:last]
}

func (h *History) forget(now time.Time) {
	maps.DeleteFunc(h.running, func(_ string, e *audit.Event) bool { return now.Sub(e.Time) > forgotten })
}

// Running lists the calls that are under way, oldest first.
func (h *History) Running(now time.Time) []audit.Event {
	h.mu.Lock()
	h.forget(now)
	events := make([]audit.Event, 0, len(h.running))
	for _, e := range h.running {
		events = append(events, *e)
	}
	h.mu.Unlock()
	slices.SortFunc(events, func(a, b audit.Event) int { return a.Time.Compare(b.Time) })
	return events
}

// Ended lists the last calls to end, or the last that did not succeed, newest first.
func (h *History) Ended(onlyTroubled bool) []audit.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	if onlyTroubled {
		return h.troubled.newestFirst()
	}
	return h.ended.newestFirst()
}
