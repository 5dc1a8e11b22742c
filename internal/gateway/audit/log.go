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

const (
	// flushEvery is the least time between writes, so that a busy gateway batches them.
	flushEvery = 10 * time.Millisecond
	// maxBuffer is where callers start to wait for the output rather than lose lines.
	maxBuffer = 1 << 20
)

// A Log hands events to its listeners and writes the ends of calls as JSON lines.
type Log struct {
	log       *slog.Logger
	listeners atomic.Pointer[[]*func(Event)]

	mu      sync.Mutex
	buffer  []byte
	timer   *time.Timer
	flushed time.Time

	output  sync.Mutex
	out     atomic.Pointer[io.Writer]
	spare   []byte
	failing bool
}

// NewLog makes a log with no output, which reports its own faults to log.
func NewLog(log *slog.Logger) *Log { return &Log{log: log} }

// SetOutput writes what is pending to the old output, and switches. Nil means none.
func (l *Log) SetOutput(w io.Writer) {
	l.Flush()
	if w == nil {
		l.out.Store(nil)
		return
	}
	l.out.Store(&w)
}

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
	if e.Outcome == "" || l.out.Load() == nil {
		return
	}
	l.mu.Lock()
	l.buffer = e.appendLine(l.buffer)
	full := len(l.buffer) > maxBuffer
	if l.timer == nil {
		l.timer = time.AfterFunc(flushEvery-time.Since(l.flushed), l.Flush)
	}
	l.mu.Unlock()
	if full {
		l.Flush()
	}
}

// Flush writes the pending lines now.
func (l *Log) Flush() {
	l.output.Lock()
	defer l.output.Unlock()
	l.mu.Lock()
	lines := l.buffer
	if l.timer != nil {
		l.timer.Stop()
	}
	l.buffer, l.timer, l.flushed = l.spare[:0], nil, time.Now()
	l.mu.Unlock()
	l.spare = lines
	out := l.out.Load()
	if len(lines) == 0 || out == nil {
		return
	}
	_, err := (*out).Write(lines)
	if err != nil && !l.failing {
		l.log.Error("cannot write the audit log: calls go unrecorded until this is mended", "error", err)
	}
	l.failing = err != nil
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
	Method  service.Method `json:"method"`
	Service string         `json:"service"`
	// Tool is the tool, prompt or resource, as its service names it.
	Tool    string          `json:"task"`
	Outcome service.Outcome `json:"outcome,omitempty"`
	// Code is that of a protocol error. Its text may hold secrets, and is left out.
	Code       int     `json:"code,omitempty"`
	DurationMS float64 `json:"duration_ms"`
	// Rule is the rule that decided, if any did.
	Rule      string          `json:"rule,omitempty"`
	Redacted  []string        `json:"redacted,omitempty"`
	Approval  string          `json:"approval,omitempty"`
	Approver  string          `json:"approver,omitempty"`
	Job       string          `json:"job,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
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
	text(`,"method":`, string(e.Method))
	text(`,"service":`, e.Service)
	text(`,"task":`, e.Tool)
	text(`,"outcome":`, string(e.Outcome))
	if e.Code != 0 {
		dst = strconv.AppendInt(append(dst, `,"code":`...), int64(e.Code), 10)
	}
	dst = strconv.AppendFloat(append(dst, `,"duration_ms":`...), e.DurationMS, 'f', -1, 64)
	text(`,"rule":`, e.Rule)
	list(`,"redacted":[`, e.Redacted)
	text(`,"approval":`, e.Approval)
	text(`,"approver":`, e.Approver)
	text(`,"job":`, e.Job)
	if len(e.Arguments) > 0 {
		dst = append(append(dst, `,"arguments":`...), e.Arguments...)
	}
	return append(dst, "}\n"...)
}
