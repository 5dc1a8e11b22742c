package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// streamable is the Streamable HTTP transport: one POST a message.
type streamable struct {
	*endpoint
	c *Client

	session  atomic.Pointer[string]
	renewing sync.Mutex
	plain    atomic.Bool // the last answer was no stream, so the next seldom is
	// stopWatch ends the session's stream of messages that belong to no request.
	stopWatch atomic.Pointer[context.CancelFunc]
}

func (c *Client) openStreamable() error {
	e, err := newEndpoint(&c.config)
	if err != nil {
		return err
	}
	t := &streamable{endpoint: e, c: c}
	t.session.Store(new(string))
	c.transport = t
	return nil
}

func (t *streamable) send(ctx context.Context, m *mcp.Message, x *exchange) error {
	session := *t.session.Load()
	err := t.post(ctx, m, x)
	if status, ok := errors.AsType[*StatusError](err); ok && status.unknownSession() && x != nil && session != "" && m.Method != mcp.Initialize {
		// The server has forgotten the session, so the request did not run.
		if err = t.renew(ctx, session); err == nil {
			err = t.post(ctx, m, x)
		}
	}
	if err == nil && m.Method == mcp.Initialized && (t.c.config.Changed != nil || len(t.c.config.Capabilities) > len("{}")) {
		t.watch()
	}
	return err
}

func (t *streamable) renew(ctx context.Context, expired string) error {
	t.renewing.Lock()
	defer t.renewing.Unlock()
	if *t.session.Load() != expired {
		return nil
	}
	defer t.c.changed()
	defer t.c.resources.lose()
	defer t.c.logging.Store(false)
	return t.c.initialize(ctx)
}

// sessionHeader is the header of a session-era request after the handshake.
func (t *streamable) sessionHeader(accept string) http.Header {
	header := http.Header{"Accept": {accept}}
	if revision := t.c.Info().Protocol; revision != "" {
		header[mcp.HeaderVersion] = []string{revision}
	}
	if session := *t.session.Load(); session != "" {
		header[mcp.HeaderSession] = []string{session}
	}
	return header
}

func (t *streamable) postHeader(m *mcp.Message, x *exchange) http.Header {
	const accept = "application/json, text/event-stream"
	header := http.Header{"Accept": {accept}}
	switch {
	case x != nil && x.stateless:
		maps.Copy(header, x.header)
		header[mcp.HeaderVersion], header[mcp.HeaderMethod] = []string{mcp.Stateless}, []string{m.Method}
		if name, ok := mcp.Subject(m); ok {
			header[mcp.HeaderName] = []string{mcp.EncodeHeader(name)}
		}
	case m.Method != mcp.Initialize:
		header = t.sessionHeader(accept)
	}
	header["Content-Type"] = []string{"application/json"}
	return header
}

func (t *streamable) post(ctx context.Context, m *mcp.Message, x *exchange) error {
	open, hangUp := ctx, context.CancelFunc(func() {})
	if !t.plain.Load() {
		// A context of its own lets a stream finish after the caller has its
		// answer, so that the connection can be used again.
		open, hangUp = context.WithCancel(context.WithoutCancel(ctx))
		defer context.AfterFunc(ctx, hangUp)()
	}
	header := t.postHeader(m, x)
	resp, err := t.do(open, http.MethodPost, t.url, header, m.Encode())
	if err != nil {
		hangUp()
		return cmp.Or(t.c.Err(), err)
	}
	if m.Method == mcp.Initialize && resp.StatusCode == http.StatusOK {
		t.session.Store(new(resp.Header.Get(mcp.HeaderSession)))
	}
	if x != nil && t.plain.Load() == isEventStream(resp) {
		t.plain.Store(!isEventStream(resp))
	}
	if x != nil && isEventStream(resp) {
		defer t.drain(resp.Body, hangUp)
		return t.follow(ctx, resp.Body, x)
	}
	defer hangUp()
	defer resp.Body.Close()
	if x == nil && resp.StatusCode/100 == 2 {
		return nil
	}
	return t.readAnswer(resp, x, header[mcp.HeaderSession] != nil)
}

// readAnswer takes a response that is not a stream.
func (t *streamable) readAnswer(resp *http.Response, x *exchange, hadSession bool) error {
	body, err := mcp.ReadBody(resp.Body, resp.ContentLength, t.c.config.MaxResult)
	if _, long := errors.AsType[*mcp.TooLongError](err); long {
		return t.c.tooLarge()
	}
	if err != nil {
		return t.failure(err)
	}
	m, malformed := mcp.Parse(body)
	expired := hadSession && resp.StatusCode != http.StatusOK && t.statusError(resp, body).unknownSession()
	refused := resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	if x == nil || malformed != nil || m.Method != "" || expired || refused {
		return t.statusError(resp, body)
	}
	x.respond(m)
	return nil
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

// follow receives a request's stream up to its response, resuming it where the
// server allows that.
func (t *streamable) follow(ctx context.Context, body io.Reader, x *exchange) error {
	events := mcp.NewEventReader(body, t.c.config.MaxResult)
	err := t.readEvents(events, x)
	for err != nil && !x.stateless && events.LastID != "" && ctx.Err() == nil {
		if _, long := errors.AsType[*mcp.TooLongError](err); long || sleep(ctx, cmp.Or(events.Retry, time.Second)) != nil {
			break
		}
		var resumed bool
		if events, resumed, err = t.get(ctx, events, x, nil); !resumed {
			break
		}
	}
	if _, long := errors.AsType[*mcp.TooLongError](err); long {
		return t.c.tooLarge()
	}
	if err != nil {
		return cmp.Or[error](t.c.Err(), service.Errorf(service.CodeOutcomeUnknown, "%s ended its stream with no answer: %v", shown(t.url), err))
	}
	return nil
}

// readEvents receives messages until x has its response, or to the end if x is nil.
func (t *streamable) readEvents(events *mcp.EventReader, x *exchange) error {
	for {
		_, data, err := events.Next()
		if err != nil {
			return err
		}
		if m, err := mcp.Parse(data); err == nil {
			t.c.receive(m, x)
		}
		if x != nil && x.flush() != nil {
			return nil
		}
	}
}

// get reads a stream from where an earlier one left off, if there was one.
func (t *streamable) get(ctx context.Context, after *mcp.EventReader, x *exchange, answered func()) (events *mcp.EventReader, opened bool, err error) {
	header := t.sessionHeader("text/event-stream")
	if after.LastID != "" {
		header.Set("Last-Event-ID", after.LastID)
	}
	resp, err := t.do(ctx, http.MethodGet, t.url, header, nil)
	if answered != nil {
		answered()
	}
	if err != nil {
		return after, false, err
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return after, false, t.statusError(resp, nil)
	}
	events = mcp.NewEventReader(resp.Body, t.c.config.MaxResult)
	events.LastID, events.Retry = after.LastID, after.Retry
	return events, true, t.readEvents(events, x)
}

// watch keeps the session's optional stream open. It waits only a moment for
// that, which is enough not to miss a question that the first call raises.
func (t *streamable) watch() {
	ctx, stop := context.WithCancel(t.c.life)
	if previous := t.stopWatch.Swap(&stop); previous != nil {
		(*previous)()
	}
	opening, opened := context.WithTimeout(ctx, 50*time.Millisecond)
	defer opened()
	t.c.spawn(func() {
		events := &mcp.EventReader{}
		for pause := time.Second; ; pause = min(2*pause, time.Minute) {
			var worked bool
			var err error
			events, worked, err = t.get(ctx, events, nil, opened)
			if worked {
				pause = cmp.Or(events.Retry, time.Second)
			} else if status, ok := errors.AsType[*StatusError](err); ok && !status.passing() {
				return // the server offers no stream
			}
			if sleep(ctx, pause) != nil {
				return
			}
			if worked {
				t.c.changed() // a notice may have been missed, or the server replaced
			}
		}
	})
	<-opening.Done()
}

func (t *streamable) close() {
	t.c.workers.Wait() // lets a cancellation go out first
	if *t.session.Load() != "" {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := t.do(ctx, http.MethodDelete, t.url, t.sessionHeader("application/json"), nil); err == nil {
			resp.Body.Close()
		}
		t.session.Store(new(string))
	}
	t.disconnect()
}
