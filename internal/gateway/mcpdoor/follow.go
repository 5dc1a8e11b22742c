package mcpdoor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A session's record lists the resources that it follows. The subscriptions run
// on the gateway that has its stream, or until it opens one, where they were made.

const (
	// maxFollowed bounds the text of a session's URIs together.
	maxFollowed = 128 << 10
	// handoverWait is how long a gateway waits for the services of the subscriptions that it takes over.
	handoverWait = time.Second
)

func (d *Door) subscribeSession(ctx context.Context, x *exchange, uri string) error {
	s := x.session
	life, err := s.admitSubscription(uri)
	if life == nil {
		return err
	}
	defer s.work.Done()
	defer context.AfterFunc(ctx, func() { s.unsubscribe(uri) })()
	if err := d.subscribe(life, &s.work, x, uri, s.queue); err != nil {
		s.unsubscribe(uri)
		return err
	}
	streamElsewhere := d.change(ctx, s, func(r *record) {
		if !slices.Contains(r.Follows, uri) {
			r.Follows = append(r.Follows, uri)
		}
	})
	if streamElsewhere {
		s.unsubscribe(uri)
	}
	return nil
}

// admitSubscription returns the context of a new subscription, which counts as
// the session's work. It is nil if there is none to make.
func (s *session) admitSubscription(uri string) (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.subscriptions[uri] != nil || s.life.Err() != nil {
		return nil, nil
	}
	size := len(uri)
	for _, followed := range s.record.Follows {
		size += len(followed)
	}
	if full := max(len(s.subscriptions), len(s.record.Follows)) >= maxSubscriptions || size > maxFollowed; full && !slices.Contains(s.record.Follows, uri) {
		return nil, service.Errorf(service.CodeInvalidParams, "a session may follow at most %d resources, with %d bytes of URIs", maxSubscriptions, maxFollowed)
	}
	life, cancel := context.WithCancel(s.life)
	s.subscriptions[uri] = cancel
	s.work.Add(1)
	return life, nil
}

func (s *session) queue(n service.Notice) {
	select {
	case s.notices <- &mcp.Message{Method: n.Method, Body: n.Params}:
	default: // the client has no stream open, or does not read it
	}
}

// followRecorded starts the subscriptions that were made elsewhere, if the
// stream is open here, and reports whether it is. After a gap, in which nobody
// followed them, the client is told that each resource may have changed.
func (d *Door) followRecorded(s *session, gap bool) bool {
	var starting []chan struct{}
	s.mu.Lock()
	listener := s.listener
	for _, uri := range s.record.Follows {
		if listener == nil || s.subscriptions[uri] != nil || s.life.Err() != nil {
			continue
		}
		life, cancel := context.WithCancel(s.life)
		s.subscriptions[uri] = cancel
		sub, tried := &subscription{d.publisher, s.scope, *listener, uri, s.queue}, make(chan struct{})
		starting = append(starting, tried)
		s.work.Go(func() {
			settle := sync.OnceFunc(func() { close(tried) })
			err := sub.follow(life, func() {
				if settle(); gap {
					sub.sendMissed()
				}
			})
			settle()
			sub.renew(life, err)
		})
	}
	s.mu.Unlock()
	timeout := time.After(handoverWait)
	for _, tried := range starting {
		select {
		case <-tried:
		case <-timeout:
			return true
		}
	}
	return listener != nil
}

func (s *session) setListener(c *service.Caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = c
}

func (d *Door) unsubscribeSession(ctx context.Context, s *session, uri string) {
	if slices.Contains(s.current().Follows, uri) {
		d.change(ctx, s, func(r *record) {
			r.Follows = slices.DeleteFunc(r.Follows, func(followed string) bool { return followed == uri })
		})
	}
	s.unsubscribe(uri)
}

// unsubscribe ends a subscription on this gateway, and leaves the record as it is.
func (s *session) unsubscribe(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancelSubscription(uri)
}

// unsubscribeAll leaves the recorded subscriptions to another gateway.
func (s *session) unsubscribeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, uri := range s.record.Follows {
		s.cancelSubscription(uri)
	}
}

// cancelSubscription needs mu held.
func (s *session) cancelSubscription(uri string) {
	if cancel := s.subscriptions[uri]; cancel != nil {
		cancel()
		delete(s.subscriptions, uri)
	}
}
