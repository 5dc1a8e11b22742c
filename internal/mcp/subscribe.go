package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// listen holds a stateless server's stream of notices open.
func (c *Client) listen(ctx context.Context, filter rawjson.Object, sink func(service.Notice)) error {
	params := rawjson.Object{{Name: "notifications", Value: filter.JSON()}}
	_, err := c.roundTrip(ctx, &exchange{method: Listen, params: params, stateless: true, sink: sink})
	if err == nil {
		return service.Errorf(service.CodeUnavailable, "the server ended the subscription")
	}
	return err
}

// watchLists reports a stateless server's list changes for as long as it offers to.
func (c *Client) watchLists() {
	var filter rawjson.Object
	for _, kind := range []string{"tools", "prompts", "resources"} {
		if c.Info().Capabilities.Object(kind).True("listChanged") {
			filter = filter.With(kind+"ListChanged", json.RawMessage("true"))
		}
	}
	if filter == nil {
		return
	}
	c.spawn(func() {
		backoff := service.Backoff{First: time.Second, Longest: time.Minute}
		for {
			// A list may have changed before the server acknowledged.
			err := c.listen(c.life, filter, func(service.Notice) { backoff.Reset(); c.changed() })
			if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeMethodNotFound {
				return
			}
			c.changed()
			if backoff.Sleep(c.life) != nil {
				return
			}
		}
	})
}

// subscribe relays a resource's updates until the context or the connection ends.
func (c *Client) subscribe(ctx context.Context, req *service.Request) error {
	if c.stateless() {
		filter := rawjson.Object{{Name: "resourceSubscriptions", Value: rawjson.Array(rawjson.Quote(req.Name))}}
		return c.listen(ctx, filter, req.Notify)
	}
	params := rawjson.Object{{Name: "uri", Value: rawjson.Quote(req.Name)}}
	x := &exchange{sink: req.Notify, wake: make(chan struct{}, 1)}
	c.resources.add(x, req.Name)
	defer c.resources.remove(x, func() {
		ctx, cancel := context.WithTimeout(c.life, 2*time.Second)
		defer cancel()
		_, _ = c.Request(ctx, Unsubscribe, params) // at worst, updates keep coming and are dropped
	})
	if _, err := c.Request(ctx, string(service.Subscribe), params); err != nil {
		return err
	}
	req.Notify(service.Notice{Method: service.Subscribed})
	for {
		select {
		case <-x.wake:
			if lost := x.flush(); lost != nil {
				return lost.Error
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.life.Done():
			return c.Err()
		}
	}
}

// subscriptions shares a session's subscriptions between callers.
type subscriptions struct {
	changing sync.Mutex // keeps an unsubscribe from overtaking a newer subscribe
	mu       sync.Mutex
	uris     map[*exchange]string
}

func (s *subscriptions) add(x *exchange, uri string) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uris == nil {
		s.uris = map[*exchange]string{}
	}
	s.uris[x] = uri
}

// remove calls last if no other caller has the same subscription.
func (s *subscriptions) remove(x *exchange, last func()) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.mu.Lock()
	uri, shared := s.uris[x], false
	delete(s.uris, x)
	for _, other := range s.uris {
		shared = shared || other == uri
	}
	s.mu.Unlock()
	if !shared {
		last()
	}
}

// lose ends every subscription, for its caller to make again.
func (s *subscriptions) lose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for x := range s.uris {
		x.respond(Message{Error: service.Errorf(service.CodeUnavailable, "the server has forgotten the subscription")})
	}
}

// updated also reaches those who subscribed to a parent of the resource.
func (s *subscriptions) updated(n service.Notice) {
	changed := n.Params.Text("uri")
	s.mu.Lock()
	defer s.mu.Unlock()
	for x, uri := range s.uris {
		if changed == uri || strings.HasPrefix(changed, strings.TrimSuffix(uri, "/")+"/") {
			x.notify(n)
		}
	}
}
