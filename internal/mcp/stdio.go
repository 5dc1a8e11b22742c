package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/service"
)

// stdio carries one message a line, both ways.
type stdio struct {
	c *Client
	// A goroutine of its own writes, so that a server that has stopped reading
	// cannot hold a caller past its deadline.
	outbox  chan *queuedLine
	written chan struct{} // closed when that goroutine ends
	stop    func()
}

// A queuedLine is a message that waits for the writer. Its caller can take it
// back, so that a request which was given up holds no memory and never runs.
type queuedLine struct{ message atomic.Pointer[Message] }

func queue(m *Message) *queuedLine {
	line := new(queuedLine)
	line.message.Store(m)
	return line
}

// withdraw reports whether it came before the writer.
func (l *queuedLine) withdraw() bool { return l != nil && l.message.Swap(nil) != nil }

func (l *queuedLine) appendTo(lines []byte) []byte {
	switch m := l.message.Swap(nil); {
	case m == nil:
		return lines
	case lines == nil:
		return append(m.Encode(), '\n')
	default:
		return append(m.Append(lines), '\n')
	}
}

func (c *Client) startProcess() error {
	p, err := proc.Start(*c.config.Command)
	if err != nil {
		return service.Errorf(service.CodeUnavailable, "%v", err)
	}
	stop := func() { p.Stop(250 * time.Millisecond) }
	c.openStdio(p.Stdout, p.Stdin, stop, func(stray string) string {
		stop()
		output, what := p.Stderr(), "; its last stderr lines:"
		if strings.TrimSpace(output) == "" {
			output, what = stray, "; it printed no MCP but:"
		}
		if c.config.Output != nil {
			c.config.Output(output)
		} else if lines := proc.LastLines(output); lines != "" {
			c.lastOutput = what + lines
		}
		return fmt.Sprintf("%s ended (%v)%s", c.config.Command.Path, p.State(), c.lastOutput)
	})
	return nil
}

func (c *Client) openPipe() {
	pipe := c.config.Pipe
	c.openStdio(pipe, pipe, func() { pipe.Close() }, func(string) string { return "the server closed the connection" })
}

func (c *Client) openStdio(r io.Reader, w io.Writer, stop func(), explain func(stray string) string) {
	t := &stdio{c: c, outbox: make(chan *queuedLine, 64), written: make(chan struct{}), stop: stop}
	c.transport = t
	c.spawn(func() { t.write(w) })
	c.spawn(func() { c.end(service.Errorf(service.CodeOutcomeUnknown, "%s", explain(t.read(r)))) })
}

// read receives messages to the end. It returns the last lines that were none.
func (t *stdio) read(r io.Reader) string {
	var stray proc.Tail
	lines := NewLineReader(r, t.c.config.MaxResult)
	for {
		line, err := lines.Next()
		if long, ok := errors.AsType[*TooLongError](err); ok {
			if !long.Request && long.ID != nil {
				t.c.receive(Message{ID: long.ID, Error: t.c.tooLarge()}, nil)
			}
			continue
		}
		if err != nil {
			return stray.String()
		}
		if !t.c.receiveText(line, nil) {
			fmt.Fprintf(&stray, "%s\n", line)
		}
	}
}

func (t *stdio) write(w io.Writer) {
	defer close(t.written)
	for {
		select {
		case first := <-t.outbox:
			lines := first.appendTo(nil)
			for len(t.outbox) > 0 && len(lines) < 32<<10 {
				lines = (<-t.outbox).appendTo(lines)
			}
			if len(lines) == 0 {
				continue
			}
			if _, err := w.Write(lines); err != nil {
				t.stop() // the reader then says why
				return
			}
		case <-t.c.life.Done():
			if len(t.outbox) == 0 {
				return
			}
		}
	}
}

func (t *stdio) send(ctx context.Context, m *Message, x *exchange) error {
	line := queue(m)
	if x != nil {
		x.line = line
	}
	select {
	case t.outbox <- line:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.c.life.Done():
		return t.c.Err()
	}
}

// trySend queues a message unless that would mean waiting.
func (t *stdio) trySend(m *Message) bool {
	select {
	case t.outbox <- queue(m):
		return true
	default:
		return false
	}
}

// close lets a cancellation go out first, for a server that outlives the pipe.
func (t *stdio) close() {
	select {
	case <-t.written:
	case <-time.After(100 * time.Millisecond):
	}
	t.stop()
}
