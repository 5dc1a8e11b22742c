package audit

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// flushEvery is the least time between writes, so that a busy gateway batches them.
	flushEvery = 10 * time.Millisecond
	// retryEvery is the time between writes that fail.
	retryEvery = 250 * time.Millisecond
	// highWater is where callers start to wait for an output that works.
	highWater = 1 << 20
	// maxBuffer is where lines are dropped, while the output fails or is stalled.
	maxBuffer = 8 << 20
	// stallAfter is the longest that anyone waits for a write.
	stallAfter = 2 * time.Second
)

// An output writes lines in the background, and keeps those that it cannot write yet.
type output struct {
	log *Log
	w   io.Writer

	writing sync.Mutex
	spare   []byte
	// faulty means that the last write failed, or that this one is stalled.
	faulty atomic.Bool

	mu      sync.Mutex
	buffer  []byte
	sending []byte // the lines of the write under way
	timer   *time.Timer
	flushed time.Time
	closed  bool
}

// add reports false if the output is closed.
func (o *output) add(appendLines func([]byte) []byte) bool {
	o.mu.Lock()
	if o.closed {
		o.mu.Unlock()
		return false
	}
	if len(o.buffer)+len(o.sending) < maxBuffer {
		o.buffer = appendLines(o.buffer)
	} else {
		o.log.dropped.Add(1)
	}
	o.writeIn(flushEvery - time.Since(o.flushed))
	behind := len(o.buffer) > highWater
	o.mu.Unlock()
	if behind && !o.faulty.Load() {
		o.flush()
	}
	return true
}

// writeIn schedules a write, unless one is due already. The caller holds mu.
func (o *output) writeIn(wait time.Duration) {
	if o.timer == nil && !o.closed {
		o.timer = time.AfterFunc(wait, o.write)
	}
}

// flush writes the pending lines, and waits for that unless the output is stalled.
func (o *output) flush() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.write()
	}()
	select {
	case <-done:
	case <-time.After(stallAfter):
	}
}

func (o *output) write() {
	o.writing.Lock()
	defer o.writing.Unlock()
	o.mu.Lock()
	lines := o.buffer
	if o.timer != nil {
		o.timer.Stop()
	}
	o.buffer, o.sending, o.timer, o.flushed = o.spare[:0], lines, nil, time.Now()
	o.mu.Unlock()
	if o.spare = lines; len(lines) == 0 {
		return
	}
	stall := time.AfterFunc(stallAfter, func() { o.fault("its reader takes nothing") })
	n, err := o.w.Write(lines)
	stall.Stop()
	o.mu.Lock()
	o.sending = nil
	if err != nil {
		o.buffer, o.spare = append(lines[n:], o.buffer...), nil
		o.flushed = time.Now().Add(retryEvery)
		o.writeIn(retryEvery)
	}
	o.mu.Unlock()
	if err != nil {
		o.fault(err.Error())
	} else if o.faulty.Swap(false) {
		o.log.log.Warn("the audit log is written again", "dropped", o.log.Dropped())
	}
}

func (o *output) fault(cause string) {
	if !o.faulty.Swap(true) {
		o.log.log.Error("cannot write the audit log: calls go on, and once 8 MiB of lines are waiting the rest are dropped and counted", "error", cause)
	}
}

// close returns the lines that were not written. Those of a stalled write count as dropped.
func (o *output) close() []byte {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	left := o.buffer
	o.buffer = nil
	o.log.dropped.Add(countLines(o.sending))
	if file, ok := o.w.(*File); ok {
		go func() { // a stalled write must not hold up the caller
			o.writing.Lock()
			defer o.writing.Unlock()
			file.Close()
		}()
	}
	return left
}

func countLines(text []byte) uint64 { return uint64(bytes.Count(text, []byte("\n"))) } //nolint:gosec // a count is not negative
