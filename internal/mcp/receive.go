package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const maxOpenQuestions = 1024

// receiveText takes a message, or a batch of them as revision 2025-03-26 allows,
// and reports whether it found any.
func (c *Client) receiveText(text []byte, about *exchange) (found bool) {
	if !isBatch(text) {
		return c.receiveOne(text, about)
	}
	batch, _ := rawjson.Elements(text)
	for _, element := range batch {
		found = c.receiveOne(element, about) || found
	}
	return found
}

func isBatch(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) }

// receiveOne fails the request of a broken response, which would otherwise hang.
func (c *Client) receiveOne(text []byte, about *exchange) bool {
	m, err := Parse(text)
	if err == nil {
		c.receive(m, about)
	} else if id := ResponseID(text); id != nil {
		c.receive(Message{ID: id, Error: service.Errorf(service.CodeInternal, "the server's reply is malformed: %v", err)}, about)
	}
	return err == nil
}

// receive takes one message from the server, without blocking. If it came on
// a request's own stream, about is that request.
func (c *Client) receive(m Message, about *exchange) {
	switch {
	case m.IsRequest():
		c.answer(m, about)
	case m.Method != "":
		c.notice(service.Notice{Method: m.Method, Params: m.Body}, about)
	case m.ID == nil && about != nil:
		about.respond(m)
	default:
		if x := c.calls.find(m.ID); x != nil {
			x.respond(m)
		}
	}
}

func (c *Client) notice(n service.Notice, about *exchange) {
	if meta := n.Params.Object("_meta"); meta.Get(MetaSubscription) != nil {
		about = c.calls.find(meta.Get(MetaSubscription))
		n.Params = withMeta(n.Params, meta.Without(MetaSubscription))
	}
	switch n.Method {
	case ToolsChanged, PromptsChanged, ResourcesChanged:
		c.changed()
		return
	case service.ResourceUpdated:
		if !c.stateless() {
			c.resources.updated(n)
			return
		}
	case service.Progress:
		if about == nil {
			about = c.calls.find(n.Params.Get(MetaProgress))
		}
		n.Params = n.Params.Without(MetaProgress)
	case Cancelled:
		return // it names one of the server's own ids, which no caller knows
	case service.Subscribed:
	default:
		if about == nil {
			about = c.calls.sole()
		}
	}
	if about != nil {
		about.notify(n)
	}
}

func withMeta(o, meta rawjson.Object) rawjson.Object {
	if len(meta) == 0 {
		return o.Without("_meta")
	}
	return o.With("_meta", meta.JSON())
}

// answer responds to a request from a session-era server.
func (c *Client) answer(m Message, about *exchange) {
	if about == nil {
		about = c.calls.sole()
	}
	select {
	case c.answering <- struct{}{}:
	default:
		c.end(service.Errorf(service.CodeOutcomeUnknown, "the server has more than %d requests open", maxOpenQuestions))
		return
	}
	c.spawn(func() {
		defer func() { <-c.answering }()
		raw, err := c.ask(service.Question{Method: m.Method, Params: m.Body.JSON()}, about)
		var result rawjson.Object
		if err == nil {
			result, err = rawjson.Parse(raw)
		}
		ctx, cancel := context.WithTimeout(c.life, 30*time.Second)
		defer cancel()
		response := Respond(m.ID, result, err)
		_ = c.transport.send(ctx, &response, nil) // the call that it belongs to reports a broken connection
	})
}

func (c *Client) ask(q service.Question, about *exchange) (json.RawMessage, error) {
	if q.Method == Ping {
		return json.RawMessage("{}"), nil
	}
	if service.Capability(q.Method) == "" {
		return nil, service.Errorf(service.CodeMethodNotFound, "method %q is not supported", q.Method)
	}
	if about == nil || about.ask == nil {
		return service.Decline(c.life, q)
	}
	ctx, cancel := context.WithCancel(about.ctx)
	defer cancel()
	c.spawn(func() {
		defer cancel()
		select {
		case <-about.over():
		case <-c.life.Done(): // Close waits for this before it hangs up on the call
		case <-ctx.Done():
		}
	})
	answer, err := about.ask(ctx, q)
	if errors.Is(err, service.ErrCannotAsk) {
		return service.Decline(ctx, q)
	}
	return answer, err
}
