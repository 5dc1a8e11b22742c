package mcp

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// An exchange is one request and whatever the server sends about it.
type exchange struct {
	method       string
	params       rawjson.Object
	meta         rawjson.Object
	stateless    bool
	capabilities json.RawMessage
	header       http.Header

	// A caller's request has these; the client's own have neither.
	request *service.Request
	ask     service.Ask
	sink    func(service.Notice)

	id    json.RawMessage
	ctx   context.Context
	ended chan struct{} // made when a question needs it

	// The reader of a shared stream queues messages here, so that a slow
	// caller holds up nobody else.
	mu       sync.Mutex
	notices  []service.Notice
	queued   int
	response *Message
	wake     chan struct{}
}

// maxQueued bounds the bytes of the notices that wait for one caller, each
// counted with noticeCost more. Later ones are dropped.
const maxQueued, noticeCost = 4 << 20, 256

func (x *exchange) post(update func()) {
	x.mu.Lock()
	update()
	x.mu.Unlock()
	select {
	case x.wake <- struct{}{}:
	default:
	}
}

func (x *exchange) notify(n service.Notice) {
	x.post(func() {
		if x.sink != nil && x.queued < maxQueued {
			x.notices, x.queued = append(x.notices, n), x.queued+n.Params.Size()+noticeCost
		}
	})
}

func (x *exchange) respond(m Message) { x.post(func() { x.response = &m }) }

// flush delivers the queued notices, and returns the response if it has come.
func (x *exchange) flush() *Message {
	x.mu.Lock()
	notices, response := x.notices, x.response
	x.notices, x.queued = nil, 0
	x.mu.Unlock()
	for _, n := range notices {
		x.sink(n)
	}
	return response
}

// over returns a channel that is closed when the exchange has ended.
func (x *exchange) over() chan struct{} {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended == nil {
		x.ended = make(chan struct{})
	}
	return x.ended
}

// roundTrip sends a request and waits for its result.
func (c *Client) roundTrip(ctx context.Context, x *exchange) (rawjson.Object, error) {
	if err := c.Err(); err != nil {
		return nil, service.Errorf(service.CodeUnavailable, "%v", err)
	}
	x.ctx, x.wake = ctx, make(chan struct{}, 1)
	c.calls.add(x)
	response, err := c.await(ctx, x)
	abandoned := response == nil && ctx.Err() != nil
	c.calls.remove(x, abandoned)
	if x.ask != nil {
		close(x.over())
	}
	switch {
	case abandoned:
		c.cancel(x)
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, err
	case response.Error != nil:
		return nil, response.Error
	}
	return response.Body, nil
}

func (c *Client) await(ctx context.Context, x *exchange) (*Message, error) {
	if err := c.transport.send(ctx, c.message(x), x); err != nil {
		return nil, err
	}
	for {
		if response := x.flush(); response != nil {
			return response, nil
		}
		select {
		case <-x.wake:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-c.life.Done():
			if response := x.flush(); response != nil {
				return response, nil
			}
			return nil, c.Err()
		}
	}
}

func (c *Client) message(x *exchange) *Message {
	meta := append(make(rawjson.Object, 0, len(x.meta)+3), x.meta...)
	for i := range meta {
		if meta[i].Name == MetaProgress {
			meta[i].Value = x.id // callers' own tokens may coincide
		}
	}
	if x.stateless {
		capabilities := x.capabilities
		if capabilities == nil {
			capabilities = json.RawMessage("{}")
		}
		meta = append(meta,
			rawjson.Member{Name: MetaVersion, Value: json.RawMessage(`"` + Stateless + `"`)},
			rawjson.Member{Name: MetaCapabilities, Value: capabilities},
			rawjson.Member{Name: MetaClientInfo, Value: c.identity})
	}
	m := &Message{ID: x.id, Method: x.method, Body: x.params}
	if len(meta) > 0 {
		m.Body = m.Body.With("_meta", meta.JSON())
	}
	return m
}

// cancel tells the server to stop work on a request, unless closing its HTTP
// stream has said so already.
func (c *Client) cancel(x *exchange) {
	if _, overHTTP := c.transport.(*streamable); x.method == Initialize || x.method == Discover || (overHTTP && x.stateless) {
		return
	}
	notice := &Message{Method: Cancelled, Body: rawjson.Object{{Name: "requestId", Value: x.id}}}
	if pipe, ok := c.transport.(*stdio); ok && pipe.trySend(notice) {
		return
	}
	c.spawn(func() {
		// This outlives Close briefly, so that a command that gives up still says so.
		ctx, stop := context.WithTimeout(context.Background(), time.Second)
		defer stop()
		_ = c.transport.send(ctx, notice, nil) // a server that is gone needs no notice
	})
}
