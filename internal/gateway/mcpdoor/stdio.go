package mcpdoor

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// startTimeout is how long a stdio client's requests wait for services
	// to start: many hosts list once and never again.
	startTimeout = 20 * time.Second
	// drainTimeout is how long calls may go on after the input has ended, as
	// when requests are piped in.
	drainTimeout = 10 * time.Second
)

// A stdio is one client on a pair of streams.
type stdio struct {
	door    *Door
	scope   publish.Scope
	caller  service.Caller
	session *session
	calls   running
	open    atomic.Int64
	work    sync.WaitGroup

	starting context.Context // ends when requests need wait no longer
	reading  context.Context // ends with the input
	stop     context.CancelCauseFunc

	turn chan struct{} // full while a line is being written
	out  io.Writer
}

// ServeStdio serves one client, a message a line, until its input ends, its
// output fails or the context ends. A read may still be waiting on the input
// then, until the caller closes it.
func (d *Door) ServeStdio(ctx context.Context, in io.Reader, out io.Writer, scope publish.Scope, caller service.Caller) error {
	s := &stdio{door: d, scope: scope, caller: caller, turn: make(chan struct{}, 1), out: out}
	ctx, s.stop = context.WithCancelCause(ctx)
	defer s.stop(nil)
	var started, inputEnded context.CancelFunc
	s.starting, started = context.WithTimeout(ctx, startTimeout)
	s.reading, inputEnded = context.WithCancel(ctx)
	s.work.Go(func() {
		defer started()
		_ = d.publisher.Settle(s.starting, scope) // a slow service is listed when it is ready
	})

	err := s.read(ctx, in)
	inputEnded()
	defer time.AfterFunc(drainTimeout, func() { s.stop(nil) }).Stop()
	s.work.Wait()
	if s.session != nil {
		s.session.close()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

func (s *stdio) read(ctx context.Context, in io.Reader) error {
	type line struct {
		text []byte
		err  error
	}
	lines := make(chan line)
	go func() {
		reader := mcp.NewLineReader(in, s.door.limits.Request)
		for {
			text, err := reader.Next()
			select {
			case lines <- line{text, err}:
			case <-s.reading.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case l := <-lines:
			switch long, tooLong := errors.AsType[*mcp.TooLongError](l.err); {
			case tooLong:
				s.door.publisher.Exceeded(s.door.tooLarge(), s.caller)
				s.send(&mcp.Message{ID: long.ID, Error: s.door.tooLarge()})
			case l.err != nil:
				return l.err
			case isBatch(l.text):
				s.receiveBatch(ctx, l.text)
			case len(bytes.TrimSpace(l.text)) > 0:
				s.receive(ctx, l.text)
			}
		}
	}
}

func (s *stdio) receiveBatch(ctx context.Context, line []byte) {
	messages, err := unbatch(s.session, line)
	if err != nil {
		s.send(&mcp.Message{Error: err})
	}
	for _, message := range messages {
		s.receive(ctx, message)
	}
}

func (s *stdio) receive(ctx context.Context, line []byte) {
	m, malformed := s.door.parse(line, s.caller)
	x := &exchange{Message: &m, scope: s.scope, caller: s.caller, gone: s.reading.Done(), meta: m.Body.Object("_meta")}
	defer s.survive(x, s.send)
	switch {
	case malformed != nil:
		s.send(&mcp.Message{ID: m.ID, Error: malformed})
	case m.Method == mcp.Cancelled:
		s.calls.cancel(m.Body.Get("requestId"))
	case m.Method == "" && s.session != nil:
		s.session.answered(m)
	case !m.IsRequest():
	case x.meta.Get(mcp.MetaVersion) == nil && s.session != nil:
		x.session = s.session
		s.start(ctx, x)
	case x.meta.Get(mcp.MetaVersion) == nil && m.Method == mcp.Initialize:
		s.initialize(x)
	case x.meta.Get(mcp.MetaVersion) == nil && m.Method == mcp.Ping:
		s.send(&mcp.Message{ID: m.ID})
	default:
		if err := x.admit(); err != nil {
			s.send(&mcp.Message{ID: m.ID, Error: err})
			return
		}
		s.start(ctx, x)
	}
}

func (s *stdio) initialize(x *exchange) {
	<-s.starting.Done()
	session, result, err := s.door.initialize(x)
	s.send(new(mcp.Respond(x.ID, result, err)))
	s.session = session
	if session != nil {
		s.work.Go(func() { session.stream(s.reading, s.send) })
	}
}

func (s *stdio) start(ctx context.Context, x *exchange) {
	// A response waits for the client to read it, and counts until then.
	if s.open.Load() >= int64(s.door.limits.Calls) {
		s.send(&mcp.Message{ID: x.ID, Error: s.door.publisher.Busy(s.caller)})
		return
	}
	s.open.Add(1)
	if x.Method == mcp.Listen {
		ctx = s.reading
	}
	ctx, done := s.calls.start(ctx, x.ID)
	// Nothing more is said about a request that was cancelled or answered.
	answered := false
	x.send = func(m *mcp.Message) bool {
		return s.sendIf(m, func() bool {
			open := !answered && ctx.Err() == nil
			answered = answered || m.Method == ""
			return open
		})
	}
	s.work.Go(func() {
		defer s.open.Add(-1)
		defer done()
		defer x.leave()
		defer s.survive(x, x.send)
		<-s.starting.Done()
		x.send(new(s.door.answer(ctx, x)))
	})
}

// survive, when deferred, answers a request that panicked. No server's own
// recovery is above these goroutines.
func (s *stdio) survive(x *exchange, send func(*mcp.Message) bool) {
	if cause := recover(); cause != nil {
		if err := s.door.publisher.Crashed(cause); x.IsRequest() {
			send(&mcp.Message{ID: x.ID, Error: err})
		}
	}
}

func (s *stdio) send(m *mcp.Message) bool { return s.sendIf(m, func() bool { return true }) }

// sendIf writes a message if it is still wanted when its turn comes.
func (s *stdio) sendIf(m *mcp.Message, wanted func() bool) bool {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if !wanted() {
		return false
	}
	_, err := s.out.Write(append(m.Encode(), '\n'))
	if err != nil {
		s.stop(err)
	}
	return err == nil
}
