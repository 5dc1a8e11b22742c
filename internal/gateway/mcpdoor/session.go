package mcpdoor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A session is the state of one session-era client.
type session struct {
	id, key      string
	scope        publish.Scope
	user         string
	client       string // the name that it gave itself
	revision     string
	capabilities json.RawMessage
	lists        *snapshot
	// shared means that other gateways may serve it too.
	shared bool
	// load reads the record of a session that began elsewhere, once. It is nil for any other.
	load func() error
	// unread holds until load has judged the record, which a renewal would make look fresh.
	unread atomic.Bool

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup // its subscriptions
	// notices belong to no request, and wait here for the client's stream.
	notices chan *mcp.Message
	calls   running

	streaming  sync.Mutex
	stopStream atomic.Pointer[context.CancelFunc]

	changing sync.Mutex // orders the changes to record

	mu      sync.Mutex
	record  record
	renewed int64 // when its use was last recorded, in Unix milliseconds
	// listener is who has the stream open here, or nil.
	listener      *service.Caller
	lastQuestion  int
	questions     map[string]chan mcp.Message
	subscriptions map[string]context.CancelFunc
}

// initialize starts a session and returns the handshake's result.
func (d *Door) initialize(x *exchange) (*session, rawjson.Object, error) {
	const maxCapabilities = 16 << 10 // they stay in memory for the session's whole life
	revision, capabilities := x.Body.Text("protocolVersion"), x.Body.Object("capabilities").JSON()
	if revision == "" || len(capabilities) > maxCapabilities {
		return nil, nil, service.Errorf(service.CodeInvalidParams, "initialize needs a protocolVersion, and capabilities of at most %d bytes", maxCapabilities)
	}
	if !mcp.HasSessions(revision) {
		revision = mcp.Session
	}
	s := d.newSession(x, rand.Text(), revision, capabilities)
	s.client = clientName(x.Body.Object("clientInfo"))
	x.caller = s.as(x.caller)
	return s, d.describe(x).With("protocolVersion", rawjson.Quote(revision)).With("serverInfo", d.identity), nil
}

func (d *Door) newSession(x *exchange, key, revision string, capabilities json.RawMessage) *session {
	s := &session{
		id: key + "." + rand.Text(), key: key, scope: x.scope, user: x.caller.User, revision: revision, capabilities: capabilities,
		lists: d.snapshot(x.scope, x.caller), notices: make(chan *mcp.Message, 64),
		questions: map[string]chan mcp.Message{}, subscriptions: map[string]context.CancelFunc{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// stop ends the session's calls and subscriptions on this gateway.
func (s *session) stop() {
	s.mu.Lock() // no work starts after this
	s.end()
	s.mu.Unlock()
	s.calls.cancelAll()
}

func (s *session) close() {
	s.stop()
	s.work.Wait()
}

func (s *session) current() record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record
}

// as is a caller in this session.
func (s *session) as(c service.Caller) service.Caller {
	c.Session = cmp.Or(c.Session, s.key)
	return usingClient(c, s.client)
}

func (d *Door) dispatchSession(ctx context.Context, x *exchange) (rawjson.Object, error) {
	s := x.session
	x.capabilities, x.logLevel = s.capabilities, s.current().LogLevel
	switch x.Method {
	case mcp.Ping:
		return nil, nil
	case mcp.SetLevel:
		return nil, d.setLevel(ctx, s, x.Body.Text("level"))
	case string(service.Subscribe):
		return nil, d.subscribeSession(ctx, x, x.Body.Text("uri"))
	case mcp.Unsubscribe:
		d.unsubscribeSession(ctx, s, x.Body.Text("uri"))
		return nil, nil
	case mcp.Initialize:
		return nil, service.Errorf(service.CodeInvalidRequest, "the session has already begun")
	}
	result, err := d.dispatch(ctx, x)
	if rpc, ok := errors.AsType[*service.Error](err); ok && x.Method == string(service.ReadResource) && rpc.Code == service.CodeInvalidParams && rpc.Data != nil {
		err = &service.Error{Code: mcp.CodeResourceNotFound, Message: rpc.Message, Data: rpc.Data}
	}
	return result, err
}

func (d *Door) setLevel(ctx context.Context, s *session, level string) error {
	if mcp.Severity(level) < 0 {
		return service.Errorf(service.CodeInvalidParams, "unknown log level %.40q", level)
	}
	if s.current().LogLevel != level {
		d.change(ctx, s, func(r *record) { r.LogLevel = level })
	}
	return nil
}

// replaceStream ends the stream that is open here, if any.
func (s *session) replaceStream(next *context.CancelFunc) {
	if previous := s.stopStream.Swap(next); previous != nil {
		(*previous)()
	}
}

// stream sends the notices that belong to no request, until the context ends.
func (s *session) stream(ctx context.Context, send func(*mcp.Message) bool) {
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	work.Go(func() { s.lists.follow(ctx, func(method string) { send(&mcp.Message{Method: method}) }) })
	for {
		select {
		case m := <-s.notices:
			send(m)
		case <-ctx.Done():
			return
		case <-s.life.Done():
			return
		}
	}
}

// receive takes a client's response or notification. It reports false if that
// is about a call which is not here.
func (s *session) receive(m mcp.Message) bool {
	switch m.Method {
	case "":
		return s.answered(m)
	case mcp.Cancelled:
		return s.calls.cancel(m.Body.Get("requestId"))
	}
	return true
}

// ask puts a service's question to a session-era client, as a request.
func (x *exchange) ask(ctx context.Context, q service.Question) (json.RawMessage, error) {
	if needed := q.Needs(x.capabilities); needed != nil {
		if q.Method == service.Elicit {
			return service.Decline(ctx, q)
		}
		return nil, missingCapability(needed)
	}
	s, response := x.session, make(chan mcp.Message, 1)
	s.mu.Lock()
	s.lastQuestion++
	id := strconv.Itoa(s.lastQuestion)
	s.questions[id] = response
	s.mu.Unlock()
	defer s.answered(mcp.Message{ID: json.RawMessage(id)})

	params, _ := rawjson.Parse(q.Params)
	if params.Text("mode") == "url" && params.Get("elicitationId") == nil {
		params = params.With("elicitationId", rawjson.Quote(rand.Text())) // only this era has one
	}
	if x.send(&mcp.Message{ID: json.RawMessage(id), Method: q.Method, Body: params}) {
		select {
		case m := <-response:
			if m.Error != nil {
				return nil, m.Error
			}
			return m.Body.JSON(), nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-x.gone:
		}
	}
	return nil, service.Errorf(service.CodeInternal, "the client left before it answered a question")
}

// answered takes the client's response, and reports whether its question was asked here.
func (s *session) answered(m mcp.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := s.questions[string(m.ID)]
	if response != nil {
		delete(s.questions, string(m.ID))
		response <- m
	}
	return response != nil
}
