package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/limit"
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
	seq   int64 // the id as a number
	ctx   context.Context
	ended chan struct{} // made when a question needs it
	line  *queuedLine   // over stdio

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

func (x *exchange) respond(m Message) {
	if err := x.memory().Cover(m.Body.Size()); err != nil {
		m = Message{ID: m.ID, Error: service.AsError(err)}
	}
	x.post(func() { x.response = &m })
}

// memory is nil for the client's own requests, and for no exchange.
func (x *exchange) memory() *limit.Claim {
	if x == nil || x.request == nil {
		return nil
	}
	return x.request.Memory
}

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
	case abandoned && x.line.withdraw():
		return nil, context.Cause(ctx)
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
	c.calls.notified()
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

// A callTable holds the open exchanges by id.
type callTable struct {
	mu     sync.Mutex
	lastID int64
	open   map[string]*exchange

	// A server may go on with a call that its caller gave up. For a while,
	// what it asks may therefore be meant for that caller.
	abandonedAt time.Time
	abandonedBy []service.Caller

	// Some servers answer a notification with an error that has no id. Notices counts
	// those that may yet be answered so: until a request later than noticeAt has been.
	notices  int
	noticeAt int64
}

const abandonedFor = time.Minute

func (t *callTable) add(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == nil {
		t.open = map[string]*exchange{}
	}
	t.lastID++
	x.seq, x.id = t.lastID, strconv.AppendInt(nil, t.lastID, 10)
	t.open[string(x.id)] = x
}

func (t *callTable) remove(x *exchange, abandoned bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.open, string(x.id))
	if !abandoned && x.seq > t.noticeAt {
		t.notices = 0
	}
	if !abandoned || x.request == nil {
		return
	}
	if time.Since(t.abandonedAt) > abandonedFor {
		t.abandonedBy = nil
	}
	t.abandonedAt = time.Now()
	// Two different callers are enough to make every question ambiguous.
	if by := x.request.Caller; len(t.abandonedBy) == 0 || (len(t.abandonedBy) == 1 && !sameCaller(t.abandonedBy[0], by)) {
		t.abandonedBy = append(t.abandonedBy, by)
	}
}

func sameCaller(a, b service.Caller) bool {
	return a.User == b.User && (a.User != "" || a.Session == b.Session)
}

// find tolerates servers that echo a numeric id or token as a string.
func (t *callTable) find(id json.RawMessage) *exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open[strings.Trim(string(id), `"`)]
}

// sole returns the one call that a message on a shared stream can be about,
// or nil if there is none or it might be about another.
func (t *callTable) sole() (only *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, x := range t.open {
		if x.request != nil && only != nil {
			return nil
		}
		if x.request != nil {
			only = x
		}
	}
	if only != nil && time.Since(t.abandonedAt) <= abandonedFor {
		for _, by := range t.abandonedBy {
			if !sameCaller(by, only.request.Caller) {
				return nil
			}
		}
	}
	return only
}

// notified notes that a notification is about to be sent.
func (t *callTable) notified() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notices, t.noticeAt = t.notices+1, t.lastID
}

// blamed returns the one request that an error with no id can be about, or nil.
func (t *callTable) blamed() (only *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.notices > 0 {
		t.notices--
		return nil
	}
	for _, x := range t.open {
		if x.method == Listen {
			continue
		} else if only != nil {
			return nil
		}
		only = x
	}
	return only
}

// Idle reports whether no call is under way.
func (c *Client) Idle() bool {
	c.calls.mu.Lock()
	defer c.calls.mu.Unlock()
	for _, x := range c.calls.open {
		if x.request != nil {
			return false
		}
	}
	return true
}

const maxOpenQuestions = 1024

// receiveText takes a message, or a batch of them as revision 2025-03-26 allows,
// and reports whether it found any.
func (c *Client) receiveText(text []byte, about *exchange) (found bool) {
	if text = validUTF8(text); !isBatch(text) {
		return c.receiveOne(text, about)
	}
	batch, _ := rawjson.Elements(text)
	for _, element := range batch {
		found = c.receiveOne(element, about) || found
	}
	return found
}

// validUTF8 replaces stray bytes. Payloads are relayed as they are, so one
// server's would make a whole merged list unreadable.
func validUTF8(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

func isBatch(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) }

// receiveOne fails the request of a broken response, which would otherwise hang.
func (c *Client) receiveOne(text []byte, about *exchange) bool {
	m, err := Parse(text)
	if err == nil {
		c.receive(m, about)
	} else if id := responseID(text); id != nil {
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
	case m.ID == nil && m.Error != nil:
		c.receiveUnaddressed(m)
	default:
		if x := c.calls.find(m.ID); x != nil {
			x.respond(m)
		}
	}
}

// receiveUnaddressed takes an error with no id from a shared stream. A caller
// gets it only if it cannot be about another's call, even one that was given up.
func (c *Client) receiveUnaddressed(m Message) {
	if x := c.calls.blamed(); x != nil && (x.request == nil || c.calls.sole() == x) {
		x.respond(m)
	} else if !c.Idle() {
		c.warn(fmt.Errorf("the server sent an error that names no request: %w", m.Error))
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
