package mcpdoor

import (
	"cmp"
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// Peers join a door to those of other gateways, and to itself after a restart,
// so that any of them serves any HTTP session.
type Peers interface {
	// Secret signs session ids, and is the same on every gateway.
	Secret(ctx context.Context) ([]byte, error)
	// Load returns a session's record, or nil. A record is kept for twice
	// limits.session_idle after its last write.
	Load(ctx context.Context, key string) ([]byte, error)
	// Update replaces a record in one step, and may call change again to do so.
	// It counts against the user's share of the store.
	Update(ctx context.Context, key, user string, change func(old []byte) []byte) error
	// Tell gives the other gateways a note, and waits briefly for them to act
	// on it. It reports whether a listener returned true.
	Tell(ctx context.Context, note []byte) bool
	// Listen sets who hears the others' notes, each on its own goroutine.
	Listen(hear func(note []byte) bool) error
}

// UsePeers must come before the first request. Without it, a session lives in this door alone.
func (d *Door) UsePeers(peers Peers) error {
	d.peers = peers
	return peers.Listen(d.hear)
}

const (
	// peerTimeout bounds what a request waits for the peers' store.
	peerTimeout = 5 * time.Second
	// renewals is how often in each limits.session_idle a session's use is recorded.
	renewals = 4
)

// A record is what changes about a session. Most sessions have none until they end.
type record struct {
	Version int `json:"v"`
	// Serial counts the changes, so that the newer of two copies wins.
	Serial   int      `json:"serial"`
	Used     int64    `json:"used"` // in Unix milliseconds
	LogLevel string   `json:"log_level,omitempty"`
	Follows  []string `json:"follows,omitempty"`
	Ended    bool     `json:"ended,omitempty"`
	// Capabilities are here only if they do not fit the ticket.
	Capabilities json.RawMessage `json:"capabilities,omitempty"`
}

// parseRecord takes a record that it cannot read for that of an ended session.
func parseRecord(data []byte) (r record) {
	if data != nil && (json.Unmarshal(data, &r) != nil || r.Version != sharedVersion) {
		r.Serial, r.Ended = r.Serial+1, true
	}
	return r
}

// A note tells the other gateways one thing about a session.
type note struct {
	Version int     `json:"v"`
	Session string  `json:"session"`
	Record  *record `json:"record,omitempty"`
	// Message is a client's answer or cancellation, for the gateway that has the call.
	Message json.RawMessage `json:"message,omitempty"`
	// Stream means that the client has opened its stream at the sender.
	Stream bool `json:"stream,omitempty"`
}

func (d *Door) tell(ctx context.Context, s *session, n note) bool {
	if !s.shared {
		return false
	}
	n.Version, n.Session = sharedVersion, s.key
	return d.peers.Tell(context.WithoutCancel(ctx), rawjson.Marshal(n))
}

// hear acts on a note, and reports whether the session's stream is open here.
func (d *Door) hear(data []byte) bool {
	var n note
	if json.Unmarshal(data, &n) != nil || n.Version != sharedVersion {
		return false
	}
	s := d.sessions.find(n.Session)
	switch {
	case s == nil:
	case n.Record != nil:
		return d.adopt(s, *n.Record)
	case n.Stream:
		s.replaceStream(nil)
		s.unsubscribeAll()
	default:
		if m, malformed := mcp.Parse(n.Message); malformed == nil {
			s.receive(m)
		}
	}
	return false
}

// deliver takes a client's response or notification, and passes on one that is for another gateway's call.
func (d *Door) deliver(ctx context.Context, s *session, m mcp.Message) {
	if !s.receive(m) {
		d.tell(ctx, s, note{Message: m.Encode()})
	}
}

// change edits a session's record on every gateway. It reports whether another
// gateway has the session's stream. If the store fails, the gateways that have
// the session in memory still learn of the change.
func (d *Door) change(ctx context.Context, s *session, edit func(*record)) (streamElsewhere bool) {
	s.changing.Lock()
	defer s.changing.Unlock()
	var next record
	apply := func(stored []byte) []byte {
		next = s.current()
		if r := parseRecord(stored); r.Serial >= next.Serial && stored != nil {
			next = r
		}
		next.Version, next.Serial, next.Used, next.Follows = sharedVersion, next.Serial+1, time.Now().UnixMilli(), slices.Clone(next.Follows)
		edit(&next)
		return rawjson.Marshal(next)
	}
	apply(nil)
	if s.shared {
		ctx, cancel := context.WithTimeout(ctx, peerTimeout)
		defer cancel()
		_ = d.peers.Update(ctx, s.key, s.user, apply) // the peers log it
	}
	d.adopt(s, next)
	return d.tell(ctx, s, note{Record: &next})
}

// adopt puts a record in force unless it is out of date, and reports whether
// the session's stream is open here.
func (d *Door) adopt(s *session, r record) bool {
	s.mu.Lock()
	if r.Serial > s.record.Serial || r.Ended {
		for _, uri := range s.record.Follows {
			if !slices.Contains(r.Follows, uri) {
				s.cancelSubscription(uri)
			}
		}
		s.record = r
	}
	s.mu.Unlock()
	if r.Ended {
		d.sessions.remove(s)
		return false
	}
	return d.followRecorded(s, false)
}

// renew records in the background that a session is in use, if that is due.
func (d *Door) renew(s *session) {
	if !s.shared || s.unread.Load() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() == nil && time.Since(time.UnixMilli(max(s.renewed, s.record.Used))) >= d.limits.SessionIdle/renewals {
		s.renewed = time.Now().UnixMilli()
		s.work.Go(func() { d.change(s.life, s, func(*record) {}) })
	}
}

// share gives a new session an id that any gateway can serve. If the peers
// cannot be reached, the session lives in this gateway alone.
func (d *Door) share(ctx context.Context, s *session) {
	if d.peers == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	secret, err := d.peers.Secret(ctx)
	if err != nil {
		return
	}
	t := ticket{Client: s.client, Version: sharedVersion, Revision: s.revision, Started: time.Now().UnixMilli()}
	for i, method := range listMethods() {
		t.Lists[i] = s.lists.sums[method]
	}
	if len(s.capabilities) <= maxTicketCapabilities {
		t.Capabilities = s.capabilities
	}
	s.markShared(signer{secret, s.scope, s.user}.id(s.key, t), t)
	if t.Capabilities == nil {
		d.change(ctx, s, func(r *record) { r.Capabilities = s.capabilities })
	}
}

func listMethods() [3]string {
	return [...]string{mcp.ToolsChanged, mcp.PromptsChanged, mcp.ResourcesChanged}
}

func (s *session) markShared(id string, t ticket) {
	s.id, s.shared, s.renewed = id, true, t.Started
	// Each gateway numbers its questions from its own start, so that an answer finds the right one.
	s.lastQuestion = rand.IntN(1 << 30) //nolint:gosec // it is no secret
}

// find enters the session of a request, which may have begun on another gateway
// or before a restart. It returns nil if there is none.
func (d *Door) find(ctx context.Context, x *exchange) (*lease, error) {
	id := x.header.Get(mcp.HeaderSession)
	l, err := d.sessions.enter(id, x.scope, x.caller.User)
	if l == nil && d.peers != nil && strings.Count(id, ".") == 2 {
		l, err = d.restore(ctx, x, id)
	}
	if l == nil || err != nil {
		return nil, err
	}
	if l.load != nil {
		err = l.load()
	}
	if err != nil || l.life.Err() != nil {
		d.sessions.remove(l.session)
		d.sessions.leave(l)
		return nil, err
	}
	d.renew(l.session)
	return l, nil
}

// restore makes a session from its id. It is in the table before its record is
// read, so that it misses no note.
func (d *Door) restore(ctx context.Context, x *exchange, id string) (*lease, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	secret, err := d.peers.Secret(ctx)
	if err != nil {
		return nil, unreadable()
	}
	t, ok := signer{secret, x.scope, x.caller.User}.open(id)
	if !ok {
		return nil, nil
	}
	s := d.newSession(x, keyOf(id), t.Revision, t.Capabilities)
	s.client = t.Client
	s.markShared(id, t)
	for i, method := range listMethods() {
		s.lists.sums[method] = t.Lists[i]
	}
	s.unread.Store(true)
	s.load = sync.OnceValue(func() error { return d.load(s, t) })
	return d.sessions.add(s)
}

func (d *Door) load(s *session, t ticket) error {
	ctx, cancel := context.WithTimeout(s.life, peerTimeout)
	defer cancel()
	stored, err := d.peers.Load(ctx, s.key)
	if err != nil && s.life.Err() == nil {
		return unreadable()
	}
	r, idle := parseRecord(stored), d.limits.SessionIdle
	if t.Capabilities == nil {
		s.capabilities = r.Capabilities
	}
	// The last use may have come a while after the last one recorded.
	expired := time.Since(time.UnixMilli(cmp.Or(r.Used, t.Started))) > idle+idle/renewals
	outlived := d.Outlived != nil && d.Outlived(s.user, time.UnixMilli(t.Started))
	r.Ended = r.Ended || expired || outlived || s.capabilities == nil
	d.adopt(s, r)
	s.unread.Store(false)
	return nil
}

func unreadable() error {
	return service.Errorf(service.CodeUnavailable, "the session cannot be looked up just now, as the broker does not answer: try again")
}
