package mcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

// streamable is the Streamable HTTP transport: one POST a message.
type streamable struct {
	*endpoint
	c *Client

	session  atomic.Pointer[string]
	renewing chan struct{} // full while the session is being replaced
	plain    atomic.Bool   // the last answer was no stream, so the next seldom is
	// stopWatch ends the session's stream of messages that belong to no request.
	stopWatch atomic.Pointer[context.CancelFunc]
}

func (c *Client) openStreamable() error {
	e, err := newEndpoint(&c.config)
	if err != nil {
		return err
	}
	t := &streamable{endpoint: e, c: c, renewing: make(chan struct{}, 1)}
	t.session.Store(new(string))
	c.transport = t
	return nil
}

func (t *streamable) send(ctx context.Context, m *Message, x *exchange) (err error) {
	session, ordinary := *t.session.Load(), x != nil && m.Method != Initialize
	if ordinary && len(t.renewing) > 0 {
		if session, err = t.renew(ctx, ""); err != nil {
			return err
		}
	}
	err = t.post(ctx, session, m, x)
	if status, ok := errors.AsType[*StatusError](err); ok && status.unknownSession() && ordinary && session != "" {
		// The server has forgotten the session, so the request did not run.
		if session, err = t.renew(ctx, session); err == nil {
			err = t.post(ctx, session, m, x)
		}
	}
	if err == nil && m.Method == Initialized && (t.c.config.Changed != nil || len(t.c.config.Capabilities) > len("{}")) {
		t.watch(session)
	}
	return err
}

// renew returns a session whose handshake has ended. It makes a new one in place
// of the expired one, if there is that and nobody else has replaced it.
func (t *streamable) renew(ctx context.Context, expired string) (session string, err error) {
	select {
	case t.renewing <- struct{}{}:
		defer func() { <-t.renewing }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if expired != "" && *t.session.Load() == expired {
		if err = t.c.initialize(ctx); err != nil {
			t.session.Store(&expired) // the next request tries again
		}
		t.c.logging.Store(false)
		t.c.resources.lose()
		t.c.changed()
	}
	return *t.session.Load(), err
}

// sessionHeader is the header of a session-era request after the handshake.
func (t *streamable) sessionHeader(session, accept string) http.Header {
	header := http.Header{"Accept": {accept}}
	if revision := t.c.Info().Protocol; revision != "" {
		header[HeaderVersion] = []string{revision}
	}
	if session != "" {
		header[HeaderSession] = []string{session}
	}
	return header
}

func (t *streamable) postHeader(session string, m *Message, x *exchange) http.Header {
	const accept = "application/json, text/event-stream"
	header := http.Header{"Accept": {accept}}
	switch {
	case x != nil && x.stateless:
		maps.Copy(header, x.header)
		header[HeaderVersion], header[HeaderMethod] = []string{Stateless}, []string{m.Method}
		if name, ok := Subject(m); ok {
			header[HeaderName] = []string{EncodeHeader(name)}
		}
	case m.Method != Initialize:
		header = t.sessionHeader(session, accept)
	}
	return header
}

func (t *streamable) post(ctx context.Context, session string, m *Message, x *exchange) error {
	open, hangUp := ctx, context.CancelFunc(func() {})
	if !t.plain.Load() {
		// A context of its own lets a stream finish after the caller has its
		// answer, so that the connection can be used again.
		open, hangUp = context.WithCancel(context.WithoutCancel(ctx))
		defer context.AfterFunc(ctx, hangUp)()
	}
	header := t.postHeader(session, m, x)
	resp, err := t.deliver(open, t.url, header, m)
	if err != nil {
		hangUp()
		return cmp.Or(t.c.Err(), err)
	}
	if m.Method == Initialize && resp.StatusCode == http.StatusOK {
		session = resp.Header.Get(HeaderSession)
		t.session.Store(new(session))
	}
	if x != nil && t.plain.Load() == isEventStream(resp) {
		t.plain.Store(!isEventStream(resp))
	}
	if x != nil && isEventStream(resp) {
		defer t.drain(resp.Body, hangUp)
		return t.follow(ctx, session, resp.Body, x)
	}
	defer hangUp()
	defer resp.Body.Close()
	if x == nil && resp.StatusCode/100 == 2 {
		return nil
	}
	return t.readAnswer(ctx, resp, x, header[HeaderSession] != nil)
}

// readAnswer takes a response that is not a stream.
func (t *streamable) readAnswer(ctx context.Context, resp *http.Response, x *exchange, hadSession bool) error {
	body, err := t.readBody(ctx, resp, x.memory())
	if _, long := errors.AsType[*TooLongError](err); long {
		return t.c.tooLarge()
	}
	switch {
	case errors.Is(err, limit.ErrMemory):
		return err
	case errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return t.failure(err)
	case err != nil:
		return t.lost(err)
	}
	body = validUTF8(body)
	m, malformed := Parse(body)
	if malformed != nil && x != nil && resp.StatusCode == http.StatusOK {
		t.c.receiveText(body, x)
		if x.flush() != nil {
			return nil
		}
	}
	expired := hadSession && resp.StatusCode != http.StatusOK && t.statusError(resp, body).unknownSession()
	refused := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	if x == nil || malformed != nil || m.Method != "" || expired || refused {
		return t.statusError(resp, body)
	}
	x.respond(m)
	return nil
}

// readBody waits for room for all of a body whose length is known, and otherwise
// as it comes.
func (t *streamable) readBody(ctx context.Context, resp *http.Response, memory *limit.Claim) ([]byte, error) {
	if resp.ContentLength < 0 {
		return ReadBody(memory.Meter(ctx, resp.Body), -1, t.c.config.MaxResult)
	}
	if resp.ContentLength <= int64(t.c.config.MaxResult) {
		if err := memory.Await(ctx, int(resp.ContentLength)); err != nil {
			return nil, err
		}
	}
	return ReadBody(resp.Body, resp.ContentLength, t.c.config.MaxResult)
}

func (t *streamable) drain(body io.ReadCloser, hangUp func()) {
	finish := func() {
		hangUp()
		body.Close()
	}
	started := t.c.spawn(func() {
		defer finish()
		defer time.AfterFunc(time.Second, finish).Stop()
		defer context.AfterFunc(t.c.life, finish)()
		_, _ = io.CopyN(io.Discard, body, 4<<10)
	})
	if !started {
		finish()
	}
}

func (t *streamable) close() {
	t.c.workers.Wait() // lets a cancellation go out first
	if session := *t.session.Load(); session != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := t.do(ctx, http.MethodDelete, t.url, t.sessionHeader(session, "application/json"), nil, false); err == nil {
			resp.Body.Close()
		}
		t.session.Store(new(string))
	}
	t.disconnect()
}

// A stream is a flow of events that may outlast its connections. It stays with
// one session, since in another its event ids would mean something else.
type stream struct {
	*streamable
	session string
	events  *EventReader
	meter   *limit.Meter // under events
	// about is the request that it answers, or nil for the session's own stream.
	about *exchange
}

// maxFailedResumes is how often in a row a request's stream may fail to open again.
const maxFailedResumes = 5

// follow receives a request's stream up to its response, resuming it where the
// server allows that.
func (t *streamable) follow(ctx context.Context, session string, body io.Reader, x *exchange) error {
	meter := x.memory().Meter(ctx, body)
	s := &stream{t, session, NewEventReader(meter, t.c.config.MaxResult), meter, x}
	err := s.read()
	for failures := 0; err != nil; failures++ {
		if _, long := errors.AsType[*TooLongError](err); long {
			return t.c.tooLarge()
		} else if errors.Is(err, limit.ErrMemory) {
			return err
		}
		resumable := !x.stateless && s.events.LastID != "" && !isPermanent(err) && failures < maxFailedResumes && t.c.Err() == nil
		if !resumable || service.Sleep(ctx, s.retry()) != nil {
			return cmp.Or[error](t.c.Err(), service.Errorf(service.CodeOutcomeUnknown, "%s ended its stream with no answer: %v", shown(t.url), err))
		}
		var opened bool
		if opened, err = s.resume(ctx, func() {}); opened {
			failures = -1
		}
	}
	return nil
}

// watch keeps the session's optional stream open. It waits only a moment for
// that, which is enough not to miss a question that the first call raises.
func (t *streamable) watch(session string) {
	ctx, stop := context.WithCancel(t.c.life)
	if previous := t.stopWatch.Swap(&stop); previous != nil {
		(*previous)()
	}
	opening, answered := context.WithTimeout(ctx, 50*time.Millisecond)
	defer answered()
	s := &stream{streamable: t, session: session, events: &EventReader{}}
	t.c.spawn(func() {
		backoff := service.Backoff{First: time.Second, Longest: time.Minute}
		for {
			opened, err := s.resume(ctx, answered)
			switch {
			case opened:
				backoff.First = s.retry()
				backoff.Reset()
			case isPermanent(err) && s.events.LastID == "":
				return // the server offers no stream
			case isPermanent(err):
				s.events.LastID = "" // the server has forgotten that event
			}
			if backoff.Sleep(ctx) != nil {
				return
			}
			if opened {
				t.c.changed() // a notice may have been missed, or the server replaced
			}
		}
	})
	<-opening.Done()
}

func (s *stream) retry() time.Duration { return cmp.Or(s.events.Retry, time.Second) }

// resume reads on from the last event, if there was one. It calls answered as
// soon as it knows whether it can.
func (s *stream) resume(ctx context.Context, answered func()) (opened bool, err error) {
	header := s.sessionHeader(s.session, "text/event-stream")
	if s.events.LastID != "" {
		header.Set("Last-Event-ID", s.events.LastID)
	}
	resp, err := s.doWithRetry(ctx, http.MethodGet, s.url, header, nil, s.about == nil)
	answered()
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return false, s.statusError(resp, nil)
	}
	s.meter = s.about.memory().Meter(ctx, resp.Body)
	events := NewEventReader(s.meter, s.c.config.MaxResult)
	events.LastID, events.Retry, s.events = s.events.LastID, s.events.Retry, events
	return true, s.read()
}

// read receives messages until the request has its response, or else to the end.
func (s *stream) read() error {
	for {
		_, data, err := s.events.Next()
		if err != nil {
			return err
		}
		s.meter.Restart()
		s.c.receiveText(data, s.about)
		if s.about != nil && s.about.flush() != nil {
			return nil
		}
	}
}
