package audit

import (
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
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
