package audit

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// Row is the same for the lines that tell of one call: a task's two, or all
// that waited for one approval. It is empty for a call that has only this line.
func (e *Event) Row() string {
	switch {
	case e.Preview || e.Outcome == service.Joined:
		return ""
	case e.Approval != "":
		return e.Approval
	case e.Job != "":
		return e.ID
	}
	return ""
}

// stage orders the lines of a row, which may be written out of order.
func (e *Event) stage() int {
	unfinished := []service.Outcome{service.Held, service.Unused, service.Tasked}
	if i := slices.Index(unfinished, e.Outcome); i >= 0 {
		return i
	}
	return len(unfinished)
}

// Merge makes one event of a row's event and its next line.
func Merge(first, last Event) Event {
	if last.stage() < first.stage() {
		first, last = last, first
	}
	if first.Time.Before(last.Time) {
		last.DurationMS += float64(last.Time.Sub(first.Time)) / float64(time.Millisecond)
		last.Time = first.Time
	}
	last.Rule, last.Job, last.Parent = cmp.Or(last.Rule, first.Rule), cmp.Or(last.Job, first.Job), cmp.Or(last.Parent, first.Parent)
	last.Client = cmp.Or(last.Client, first.Client)
	if last.Decision == "" && last.Approver == "" {
		last.Decision, last.Approver = first.Decision, first.Approver
	}
	if last.Observed == nil {
		last.Observed = first.Observed
	}
	if last.Arguments == nil {
		last.Arguments, last.Masked = first.Arguments, first.Masked
	}
	return last
}

// Rows gives one event for each call, in the place of its first line. It reads
// the lines twice, so that only those of tasks and approvals take memory.
func Rows(lines iter.Seq2[Event, error]) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		rows := map[string]Event{}
		for e := range lines {
			if row, seen := rows[e.Row()]; seen {
				rows[e.Row()] = Merge(row, e)
			} else if e.Row() != "" {
				rows[e.Row()] = e
			}
		}
		for e, err := range lines {
			if key := e.Row(); key != "" {
				row, due := rows[key]
				if !due {
					continue
				}
				delete(rows, key)
				e = row
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// About gives the lines of the call that an id names, be it that of the call, of
// its job or of its approval. For a script, it also gives those of its calls. It
// reads the lines twice.
func About(id string, lines iter.Seq2[Event, error]) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		named := func(e Event) bool { return e.ID == id || e.Job == id || e.Approval == id }
		rows, parents := map[string]bool{}, map[string]bool{id: true}
		for e := range lines {
			if named(e) && e.Row() != "" {
				rows[e.Row()], parents[e.ID] = true, true
			}
		}
		for e, err := range lines {
			if (err != nil || named(e) || rows[e.Row()] || e.Parent != "" && parents[e.Parent]) && !yield(e, err) {
				return
			}
		}
	}
}
