package mcpdoor

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A session is the state of one session-era client.
type session struct {
	id           string
	scope        publish.Scope
	user         string
	revision     string
	capabilities json.RawMessage
	lists        *snapshot

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup // its subscriptions
	// notices belong to no request, and wait here for the client's stream.
	notices chan *mcp.Message
	calls   running

	streaming  sync.Mutex
	stopStream atomic.Pointer[context.CancelFunc]

	mu            sync.Mutex
	logLevel      string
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
	s := &session{
		id: rand.Text(), scope: x.scope, user: x.caller.User, revision: revision, capabilities: capabilities,
		lists: d.snapshot(x.scope, x.caller), notices: make(chan *mcp.Message, 64),
		questions: map[string]chan mcp.Message{}, subscriptions: map[string]context.CancelFunc{},
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s, d.describe(x).With("protocolVersion", rawjson.Quote(revision)).With("serverInfo", d.identity), nil
}

func (s *session) close() {
	s.mu.Lock() // no subscription starts after this
	s.end()
	s.mu.Unlock()
	s.calls.cancelAll()
	s.work.Wait()
}

func (d *Door) dispatchSession(ctx context.Context, x *exchange) (rawjson.Object, error) {
	s := x.session
	s.mu.Lock()
	x.capabilities, x.logLevel = s.capabilities, s.logLevel
	s.mu.Unlock()
	if x.caller.Session == "" {
		x.caller.Session = s.id[:len(s.id)/2] // enough to tell sessions apart, too little to take one over
	}
	switch x.Method {
	case mcp.Ping:
		return nil, nil
	case mcp.SetLevel:
		return nil, s.setLevel(x.Body.Text("level"))
	case string(service.Subscribe):
		return nil, d.subscribeSession(ctx, x, x.Body.Text("uri"))
	case mcp.Unsubscribe:
		s.unsubscribe(x.Body.Text("uri"))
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

func (s *session) setLevel(level string) error {
	if mcp.Severity(level) < 0 {
		return service.Errorf(service.CodeInvalidParams, "unknown log level %.40q", level)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logLevel = level
	return nil
}

func (d *Door) subscribeSession(ctx context.Context, x *exchange, uri string) error {
	s := x.session
	s.mu.Lock()
	if s.subscriptions[uri] != nil || s.life.Err() != nil {
		s.mu.Unlock()
		return nil
	}
	if len(s.subscriptions) >= maxSubscriptions {
		s.mu.Unlock()
		return service.Errorf(service.CodeInvalidParams, "a session may follow at most %d resources", maxSubscriptions)
	}
	life, cancel := context.WithCancel(s.life)
	s.subscriptions[uri] = cancel
	s.work.Add(1)
	s.mu.Unlock()
	defer s.work.Done()

	defer context.AfterFunc(ctx, cancel)()
	err := d.subscribe(life, &s.work, x, uri, func(n service.Notice) {
		select {
		case s.notices <- &mcp.Message{Method: n.Method, Body: n.Params}:
		default: // the client has no stream open, or does not read it
		}
	})
	if err != nil {
		s.unsubscribe(uri)
	}
	return err
}

func (s *session) unsubscribe(uri string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.subscriptions[uri]; cancel != nil {
		cancel()
		delete(s.subscriptions, uri)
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

// receive takes a client's response or notification.
func (s *session) receive(m mcp.Message) {
	switch m.Method {
	case "":
		s.answered(m)
	case mcp.Cancelled:
		s.calls.cancel(m.Body.Get("requestId"))
	}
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

// answered takes the client's response to a question.
func (s *session) answered(m mcp.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if response := s.questions[string(m.ID)]; response != nil {
		delete(s.questions, string(m.ID))
		response <- m
	}
}

// A sessionTable holds the HTTP sessions. Clients often leave without ending
// theirs, so an idle one expires, or makes room when the table is full.
type sessionTable struct {
	max  int
	idle time.Duration

	mu   sync.Mutex
	byID map[string]*lease
}

type lease struct {
	*session
	open     int // HTTP requests
	lastUsed time.Time
	expiry   *time.Timer
}

func (t *sessionTable) add(s *session) error {
	t.mu.Lock()
	var oldest *lease
	if len(t.byID) >= t.max {
		for _, l := range t.byID {
			if l.open == 0 && (oldest == nil || l.lastUsed.Before(oldest.lastUsed)) {
				oldest = l
			}
		}
		if oldest == nil {
			t.mu.Unlock()
			return service.Errorf(service.CodeUnavailable, "the gateway already has %d busy sessions (limits.sessions): try again later", t.max)
		}
		t.drop(oldest)
		defer oldest.close()
	}
	l := &lease{session: s, lastUsed: time.Now()}
	l.expiry = time.AfterFunc(t.idle, func() { t.expire(l) })
	t.byID[s.id] = l
	t.mu.Unlock()
	return nil
}

func (t *sessionTable) drop(l *lease) {
	l.expiry.Stop()
	delete(t.byID, l.id)
}

func (t *sessionTable) expire(l *lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch left := t.idle - time.Since(l.lastUsed); {
	case t.byID[l.id] != l:
	case l.open > 0:
		l.expiry.Reset(t.idle)
	case left > 0:
		l.expiry.Reset(left)
	default:
		t.drop(l)
		l.end()
	}
}

// enter finds a session, for its own user and scope only. Leave must follow.
func (t *sessionTable) enter(id string, scope publish.Scope, user string) *lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byID[id]
	if l == nil || l.scope != scope || l.user != user {
		return nil
	}
	l.open++
	return l
}

func (t *sessionTable) leave(l *lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.open--
	l.lastUsed = time.Now()
}

func (t *sessionTable) remove(l *lease) {
	t.mu.Lock()
	t.drop(l)
	t.mu.Unlock()
	l.close()
}

func (t *sessionTable) close() {
	t.mu.Lock()
	leases := t.byID
	t.byID = map[string]*lease{}
	t.mu.Unlock()
	for _, l := range leases {
		t.remove(l)
	}
}
