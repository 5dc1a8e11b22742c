package console

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// historySize is how many calls are remembered, and again how many that went wrong.
	historySize = 200

	maxRunning   = 4096
	maxArguments = 4 << 10
	// maxRunningAge is how long a call is shown as running. Its end may never
	// be reported here, since another gateway can take its next round.
	maxRunningAge = time.Hour
)

// A History is safe for concurrent use. The zero value is empty.
type History struct {
	mu      sync.Mutex
	running map[string]*audit.Event
	spare   []*audit.Event // of calls that have ended, for reuse
	// A busy gateway's successes would push out the calls that matter most.
	ended, failed, observed ring
	slots                   [slotCount]*slot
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

// merge folds an event into the row of its call, and reports whether there is one.
func (r *ring) merge(e *audit.Event) bool {
	row := e.Row()
	if row == "" {
		return false
	}
	for i := range r.events {
		if old := &r.events[i]; old.Row() == row {
			*e = audit.Merge(*old, *e)
			*old = *e
			return true
		}
	}
	return false
}

func wentWell(e audit.Event) bool { return e.Outcome == service.OK || e.Outcome == service.Tasked }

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
	if e.Outcome == "" && !e.Elsewhere {
		h.start(&e)
		return
	}
	begun := h.running[e.ID]
	if begun != nil {
		delete(h.running, e.ID)
		h.spare = append(h.spare, begun)
	}
	if e.Outcome == "" {
		return
	}
	if !e.Elsewhere {
		h.count(&e)
	}
	if !h.ended.merge(&e) {
		if e.Elsewhere && begun == nil {
			return // this gateway never had the call
		}
		h.ended.add(&e)
	}
	if !h.failed.merge(&e) && !wentWell(e) {
		h.failed.add(&e)
	}
	if e.Observed != nil && !h.observed.merge(&e) {
		h.observed.add(&e)
	}
}

func (h *History) start(e *audit.Event) {
	if begun := h.running[e.ID]; begun != nil {
		*begun = *e
		return
	}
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
	maps.DeleteFunc(h.running, func(_ string, e *audit.Event) bool { return now.Sub(e.Time) > maxRunningAge })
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
func (h *History) Ended(onlyFailed bool) []audit.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	if onlyFailed {
		return slices.DeleteFunc(h.failed.newestFirst(), wentWell) // such as a held call that ran after all
	}
	return h.ended.newestFirst()
}

const (
	// Span is how far back a series can reach.
	Span = time.Hour
	// Points is how many steps every series has.
	Points = 60

	slotSeconds = 5
	slotCount   = int(Span/time.Second) / slotSeconds
	// Latencies are counted in four bins to each doubling, from 1 µs to over an hour.
	binBits  = 2
	binCount = 32 << binBits
)

// A slot counts the calls that ended within a few seconds.
type slot struct {
	number              int64 // since 1970
	ok, failed, refused int
	latencies           [binCount]uint32
}

func (h *History) count(e *audit.Event) {
	end := e.Time.Add(time.Duration(e.DurationMS * float64(time.Millisecond)))
	number := max(end.Unix(), 0) / slotSeconds
	at := &h.slots[number%int64(slotCount)]
	if *at == nil {
		*at = new(slot)
	}
	s := *at
	if s.number != number {
		*s = slot{number: number}
		h.forget(end)
	}
	switch e.Outcome {
	case service.Tasked, service.Unused:
		return // it counts when it has run
	case service.OK, service.Joined:
		s.ok++
	case service.Failed, service.Errored, service.Cancelled, service.Unanswered:
		s.failed++
	default:
		s.refused++
		return
	}
	// Waiting for a person or for a change says nothing about a tool's speed.
	if e.Approval == "" && e.Method != service.Subscribe && e.Outcome != service.Unanswered {
		s.latencies[binOf(e.DurationMS)]++
	}
}

// A float's exponent and first bits are a logarithm that costs one shift.
const binShift = 52 - binBits

func binOf(ms float64) int {
	return min(int((math.Float64bits(max(ms*1000, 1))-math.Float64bits(1))>>binShift), binCount-1)
}

// middleOf is in milliseconds, and within an eighth of anything in the bin.
func middleOf(bin int) float64 {
	return math.Float64frombits(math.Float64bits(1)+uint64(bin)<<binShift+1<<(binShift-1)) / 1000
}

func (s *slot) merge(other *slot) {
	s.ok, s.failed, s.refused = s.ok+other.ok, s.failed+other.failed, s.refused+other.refused
	for bin, n := range &other.latencies {
		s.latencies[bin] += n
	}
}

func (s *slot) quantile(q float64) float64 {
	var total, below float64
	for _, n := range &s.latencies {
		total += float64(n)
	}
	for bin, n := range &s.latencies {
		below += float64(n)
		if n > 0 && below >= q*total {
			return middleOf(bin)
		}
	}
	return 0
}

// A Point sums up the calls that ended in one step. With none that ran, its
// latencies are zero.
type Point struct {
	Time    time.Time `json:"time"`
	OK      int       `json:"ok"`
	Failed  int       `json:"failed"`
	Refused int       `json:"refused"`
	P50     float64   `json:"p50_ms"`
	P95     float64   `json:"p95_ms"`
}

func (s *slot) point(number int64) Point {
	return Point{time.Unix(number*slotSeconds, 0).UTC(), s.ok, s.failed, s.refused, s.quantile(.5), s.quantile(.95)}
}

// A Series is the calls of a period, oldest first.
type Series struct {
	StepSeconds int64   `json:"step_seconds"`
	Points      []Point `json:"points"`
	Total       Point   `json:"total"`
}

// Series sums up a period of at most [Span] that ends now.
func (h *History) Series(now time.Time, period time.Duration) Series {
	width := max(int64(min(period, Span)/time.Second)/slotSeconds/Points, 1)
	// Steps start at round times, so that a chart's past holds still.
	first := (now.Unix()/slotSeconds/width - (Points - 1)) * width
	steps := make([]slot, Points)
	h.mu.Lock()
	for _, s := range &h.slots {
		if s != nil && s.number >= first && s.number < first+Points*width {
			steps[(s.number-first)/width].merge(s)
		}
	}
	h.mu.Unlock()
	series := Series{StepSeconds: width * slotSeconds}
	var total slot
	for i := range steps {
		series.Points = append(series.Points, steps[i].point(first+int64(i)*width))
		total.merge(&steps[i])
	}
	series.Total = total.point(first)
	return series
}

// Observed lists the last calls that an observing rule would have acted on, newest first.
func (h *History) Observed() []audit.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.observed.newestFirst()
}
