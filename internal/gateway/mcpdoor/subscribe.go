package mcpdoor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxSubscriptions bounds the resources that one session or stream follows.
	maxSubscriptions = 256
	resubscribeAfter = time.Second
	// A guard that has refused, such as a rate limit, is asked less often.
	resubscribeIfRefused = time.Minute
)

// A subscription sends a client the updates of one resource.
type subscription struct {
	publisher *publish.Publisher
	scope     publish.Scope
	caller    service.Caller
	uri       string
	send      func(service.Notice)
}

// subscribe returns once a resource's service has agreed or refused. After it
// has agreed, updates are sent until the context ends.
func (d *Door) subscribe(ctx context.Context, work *sync.WaitGroup, x *exchange, uri string, send func(service.Notice)) error {
	s := &subscription{d.publisher, x.scope, x.caller, uri, send}
	var agreed atomic.Bool
	outcome := make(chan error, 2)
	work.Go(func() {
		err := s.follow(ctx, func() {
			agreed.Store(true)
			outcome <- nil
		})
		outcome <- err
		if agreed.Load() {
			s.renew(ctx, err)
		}
	})
	return <-outcome
}

// renew subscribes again each time that the service restarts, until the
// resource is hidden from the caller.
func (s *subscription) renew(ctx context.Context, ended error) {
	// The resource may have changed while nobody followed it.
	missed := service.Notice{Method: service.ResourceUpdated, Params: rawjson.Object{{Name: "uri", Value: rawjson.Quote(s.uri)}}}
	for !errors.Is(ended, service.ErrHidden) {
		pause := resubscribeAfter
		if ended != nil && service.AsError(ended).Code == service.CodeRefused {
			pause = resubscribeIfRefused
		}
		if service.Sleep(ctx, pause) != nil {
			return
		}
		ended = s.follow(ctx, func() { s.send(missed) })
	}
}

// follow relays updates for as long as one request to the service lasts. It
// calls agreed once, before the first.
func (s *subscription) follow(ctx context.Context, agreed func()) error {
	route, err := s.publisher.Route(ctx, s.scope, s.caller, publish.Resources, s.uri)
	if err != nil {
		return err
	}
	if route.Visible() && !route.Catalog().Subscribes {
		return service.Errorf(service.CodeInvalidParams, "the service of %q does not announce changes", s.uri)
	}
	agreed = sync.OnceFunc(agreed)
	_, err = route.Handle(ctx, &service.Request{Method: service.Subscribe, Caller: s.caller, Sink: func(n service.Notice) {
		switch n.Method {
		case service.Subscribed:
			agreed()
		case service.ResourceUpdated:
			agreed() // an update may overtake the acknowledgement
			if n.Params.Text("uri") == route.Entry.Task {
				n.Params = n.Params.With("uri", rawjson.Quote(s.uri))
			}
			s.send(n)
		}
	}})
	return err
}
