package mcp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// A stream is a flow of events that may outlast its connections. It stays with
// one session, since in another its event ids would mean something else.
type stream struct {
	*streamable
	session string
	events  *EventReader
	// about is the request that it answers, or nil for the session's own stream.
	about *exchange
}

// maxFailedResumes is how often in a row a request's stream may fail to open again.
const maxFailedResumes = 5

// follow receives a request's stream up to its response, resuming it where the
// server allows that.
func (t *streamable) follow(ctx context.Context, session string, body io.Reader, x *exchange) error {
	s := &stream{t, session, NewEventReader(body, t.c.config.MaxResult), x}
	err := s.read()
	for failures := 0; err != nil; failures++ {
		if _, long := errors.AsType[*TooLongError](err); long {
			return t.c.tooLarge()
		}
		resumable := !x.stateless && s.events.LastID != "" && !lasting(err) && failures < maxFailedResumes && t.c.Err() == nil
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
			case lasting(err) && s.events.LastID == "":
				return // the server offers no stream
			case lasting(err):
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
	resp, err := s.patiently(ctx, http.MethodGet, s.url, header, nil)
	if answered(); err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return false, s.statusError(resp, nil)
	}
	events := NewEventReader(resp.Body, s.c.config.MaxResult)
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
		if s.c.receiveText(data, s.about); s.about != nil && s.about.flush() != nil {
			return nil
		}
	}
}
