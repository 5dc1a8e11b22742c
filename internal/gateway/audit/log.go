// Package audit records who called what, which rule decided, and how it ended.
package audit

import (
	"encoding/json"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Log hands events to its listeners and writes the ends of calls as JSON lines.
type Log struct {
	log       *slog.Logger
	mu        sync.Mutex // orders the writers of listeners
	listeners atomic.Pointer[[]*func(Event)]
	out       atomic.Pointer[output]
	dropped   atomic.Uint64
}

// NewLog makes a log with no output, which reports its own faults to log.
func NewLog(log *slog.Logger) *Log { return &Log{log: log} }

// SetOutput switches to another output, which takes the lines that the old one
// could not. Nil means none. The log closes a [File] once it is done with it.
func (l *Log) SetOutput(w io.Writer) {
	var next *output
	if old := l.out.Load(); old != nil && old.w == w {
		return
	} else if w != nil {
		next = &output{log: l, w: w}
	}
	old := l.out.Swap(next)
	if old == nil {
		return
	}
	left := old.close()
	if next == nil || !next.add(func(dst []byte) []byte { return append(dst, left...) }) {
		l.dropped.Add(countLines(left))
	}
	if next == nil && l.Dropped() > 0 {
		l.log.Error("the audit log is incomplete", "dropped", l.Dropped())
	}
}

// Dropped counts the lines that were lost because the output failed or stalled.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Listen calls heard, which must not block, at the start and end of each call.
func (l *Log) Listen(heard func(Event)) (stop func()) {
	change := func(edit func([]*func(Event)) []*func(Event)) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.listeners.Store(new(edit(slices.Clone(l.listening()))))
	}
	change(func(all []*func(Event)) []*func(Event) { return append(all, &heard) })
	return func() {
		change(func(all []*func(Event)) []*func(Event) {
			return slices.DeleteFunc(all, func(f *func(Event)) bool { return f == &heard })
		})
	}
}

func (l *Log) listening() []*func(Event) {
	if all := l.listeners.Load(); all != nil {
		return *all
	}
	return nil
}

func (l *Log) add(e *Event) {
	for _, heard := range l.listening() {
		(*heard)(*e)
	}
	if e.Outcome == "" {
		return
	}
	for out := l.out.Load(); out != nil && !out.add(e.appendLine); {
		out = l.out.Load() // it was replaced meanwhile
	}
}

// Flush writes the pending lines now, unless the output is stalled.
func (l *Log) Flush() {
	if out := l.out.Load(); out != nil {
		out.flush()
	}
}

// version is the format of a line.
const version = 1

// An Event is the end of a call, or its start if it has no outcome. Only ends
// are stored.
type Event struct {
	Version int `json:"v"`
	// Time is when the call started.
	Time    time.Time      `json:"time"`
	ID      string         `json:"id"`
	User    string         `json:"user,omitempty"`
	Groups  []string       `json:"groups,omitempty"`
	Client  string         `json:"client,omitempty"`
	Method  service.Method `json:"method"`
	Service string         `json:"service"`
	// Tool is the tool, prompt or resource, as its service names it.
	Tool string `json:"task"`
	// Hosts are the devices that it selected, unless there are over maxHosts.
	Hosts   []string        `json:"hosts,omitempty"`
	Outcome service.Outcome `json:"outcome,omitempty"`
	// Code is that of a protocol error. Error is the redacted text of any
	// failure, if the inventory asks for it.
	Code       int     `json:"code,omitempty"`
	Error      string  `json:"error,omitempty"`
	DurationMS float64 `json:"duration_ms"`
	// Rule is the rule that decided, if any did.
	Rule     string                `json:"rule,omitempty"`
	Redacted []string              `json:"redacted,omitempty"`
	Observed []service.Observation `json:"observed,omitempty"`
	Approval string                `json:"approval,omitempty"`
	Approver string                `json:"approver,omitempty"`
	// Decision is what became of the approval. Only a start has it as pending.
	Decision    service.Decision `json:"decision,omitempty"`
	WithdrawnBy string           `json:"withdrawn_by,omitempty"`
	// Parent is the id of the call of run_script that made this one.
	Parent string `json:"parent,omitempty"`
	// Preview marks the dry run of the call that Approval holds.
	Preview bool `json:"preview,omitempty"`
	// Elsewhere is for listeners: the call has ended or gone on at another gateway.
	Elsewhere bool            `json:"-"`
	Job       string          `json:"job,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Masked means that the arguments are not all as the caller sent them.
	Masked bool `json:"masked,omitempty"`
}

// appendLine encodes the event as its tags say. Every call pays for this, and
// reflection would triple the price.
func (e *Event) appendLine(dst []byte) []byte {
	text := func(name, value string) {
		if value != "" {
			dst = rawjson.AppendQuote(append(dst, name...), value)
		}
	}
	list := func(name string, values []string) {
		for _, value := range values {
			dst, name = rawjson.AppendQuote(append(dst, name...), value), ","
		}
		if len(values) > 0 {
			dst = append(dst, ']')
		}
	}
	dst = strconv.AppendInt(append(dst, `{"v":`...), int64(e.Version), 10)
	dst = append(e.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	text(`,"id":`, e.ID)
	text(`,"user":`, e.User)
	list(`,"groups":[`, e.Groups)
	text(`,"client":`, e.Client)
	text(`,"method":`, string(e.Method))
	text(`,"service":`, e.Service)
	text(`,"task":`, e.Tool)
	list(`,"hosts":[`, e.Hosts)
	text(`,"outcome":`, string(e.Outcome))
	if e.Code != 0 {
		dst = strconv.AppendInt(append(dst, `,"code":`...), int64(e.Code), 10)
	}
	text(`,"error":`, e.Error)
	dst = strconv.AppendFloat(append(dst, `,"duration_ms":`...), e.DurationMS, 'f', -1, 64)
	text(`,"rule":`, e.Rule)
	list(`,"redacted":[`, e.Redacted)
	if len(e.Observed) > 0 {
		dst = append(append(dst, `,"observed":`...), rawjson.Marshal(e.Observed)...)
	}
	text(`,"approval":`, e.Approval)
	text(`,"approver":`, e.Approver)
	text(`,"decision":`, string(e.Decision))
	text(`,"withdrawn_by":`, e.WithdrawnBy)
	text(`,"parent":`, e.Parent)
	if e.Preview {
		dst = append(dst, `,"preview":true`...)
	}
	text(`,"job":`, e.Job)
	if len(e.Arguments) > 0 {
		dst = append(append(dst, `,"arguments":`...), e.Arguments...)
	}
	if e.Masked {
		dst = append(dst, `,"masked":true`...)
	}
	return append(dst, "}\n"...)
}
