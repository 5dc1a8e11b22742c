// Package registry is the caller's side of the broker: it knows which workers
// there are and what they offer, and calls them.
package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// inboxSize bounds the messages that wait for the registry's loop.
const inboxSize = 1 << 15

// Options adjust a [Registry].
type Options struct {
	// MaxResult and MaxCatalog bound what a worker may send, in bytes.
	MaxResult, MaxCatalog int
	// Alone says that no worker can be on its way back to this broker, so that
	// there is no need to wait before calling a name unknown.
	Alone bool
	// Log, if set, gets a line for each worker that speaks another protocol or goes silent.
	Log *slog.Logger
	// Stores has the last catalogs of the expected workers. With a Provider, the
	// registry also writes them.
	Stores   jetstream.JetStream
	Provider Provider
}

// A Registry follows the workers on a broker. It is safe for concurrent use.
type Registry struct {
	conn *nats.Conn
	opts Options
	id   string

	// inbox takes every subject, so that a worker's last reply is seen before
	// its goodbye.
	inbox   chan *nats.Msg
	subs    []*nats.Subscription
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	known     map[string][]*Worker // by name, oldest first; the loop's own
	roster    atomic.Pointer[[]*Worker]
	mismatch  atomic.Pointer[string] // that of one worker, if any has one
	changed   service.Signal
	connected atomic.Pointer[time.Time] // since when, or nil
	settled   chan struct{}

	catalogs catalogs
	inputs   schema.Inputs

	expected     atomic.Pointer[expectation]
	expectedNews service.Signal
	startRecall  func()
	recalled     chan struct{}

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]*call
	barriers map[*nats.Msg]chan struct{}
}

// Open starts to follow the workers. It does not wait to hear from them.
func Open(conn *nats.Conn, opts Options) (*Registry, error) {
	r := &Registry{
		conn: conn, opts: opts, id: rand.Text()[:16], inbox: make(chan *nats.Msg, inboxSize),
		known: map[string][]*Worker{}, settled: make(chan struct{}), recalled: make(chan struct{}),
		calls: map[uint64]*call{}, barriers: map[*nats.Msg]chan struct{}{},
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.roster.Store(new([]*Worker))
	r.connected.Store(new(time.Now()))
	r.expected.Store(new(expectation))
	r.startRecall = sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.ctx.Err() == nil {
			r.running.Go(r.followExpected)
		}
	})
	for _, subject := range []string{
		wire.FromAny(wire.Reply, r.id), wire.Bounce + "." + r.id + ".*", wire.FromAny(wire.Offer, "*"), wire.FromAny(wire.Beat),
	} {
		sub, err := conn.ChanSubscribe(subject, r.inbox)
		if err != nil {
			r.Close()
			return nil, err
		}
		r.subs = append(r.subs, sub)
	}
	status := conn.StatusChanged(nats.CONNECTED, nats.RECONNECTING)
	r.RollCall()
	r.running.Go(func() { r.loop(status) })
	r.running.Go(r.settle)
	if opts.Provider != nil {
		r.startRecall()
	}
	return r, nil
}

// Close fails the calls under way. It leaves the connection open.
func (r *Registry) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	for _, sub := range r.subs {
		_ = sub.Unsubscribe() // fails only when the connection is closed
	}
	r.running.Wait()
}

// Watch calls changed, which must not block, when a worker comes, goes or
// offers something else.
func (r *Registry) Watch(changed func()) (stop func()) { return r.changed.Watch(changed) }

// Steady is how long the connection has been up. Only a silence within that
// time says anything about a worker.
func (r *Registry) Steady() time.Duration {
	if since := r.connected.Load(); since != nil && r.conn.IsConnected() {
		return time.Since(*since)
	}
	return 0
}

// Arriving reports whether workers that run may not be listed yet, because the
// broker is away or was reached less than the given time ago.
func (r *Registry) Arriving(within time.Duration) bool { return !r.opts.Alone && r.Steady() < within }

// RollCall asks every worker to announce itself now.
func (r *Registry) RollCall() {
	_ = r.conn.Publish(wire.RollCall, nil) // workers repeat themselves soon anyway
}

func (r *Registry) loop(status chan nats.Status) {
	defer r.conn.RemoveStatusListener(status)
	ticker := time.NewTicker(wire.Pulse / 3)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case m := <-r.inbox:
			r.receive(m)
		case s := <-status:
			r.connected.Store(nil)
			if s == nats.CONNECTED {
				r.connected.Store(new(time.Now()))
				r.RollCall()
				r.expectedNews.Fire()
			}
		case <-ticker.C:
			now := time.Now()
			if now.Sub(last) > 2*wire.Pulse { // this process was suspended, not the workers
				r.connected.Store(&now)
			}
			last = now
			r.expire(now)
			r.probe(now)
		case <-r.ctx.Done():
			r.failCalls()
			return
		}
	}
}

func (r *Registry) receive(m *nats.Msg) {
	switch m.Sub {
	case r.subs[0]:
		r.receiveFrame(m)
	case r.subs[1]:
		r.receiveBounce(m)
	case r.subs[2]:
		r.receiveOffer(m)
	case r.subs[3]:
		r.receiveBeat(m)
	default:
		r.passBarrier(m)
	}
}

// grace is how long workers have to show up on a broker that has just started.
const grace = time.Second

// errNoBroker means that the connection is down, and has not come back in time.
var errNoBroker = service.Errorf(service.CodeUnavailable, "the broker is not reachable: check that it is running")

// settle learns from another registry whom to expect, which spares a newcomer
// the grace period. Then it does the same for later ones.
func (r *Registry) settle() {
	ctx, cancel := context.WithTimeout(r.ctx, grace)
	defer cancel()
	var expected []Place
	m, err := r.conn.RequestWithContext(ctx, wire.Roster, nil)
	told := (err == nil && json.Unmarshal(m.Data, &expected) == nil) || (r.opts.Alone && errors.Is(err, nats.ErrNoResponders))
	missing := func(e Place) bool { return r.Instance(e.Worker, e.Instance) == nil }
	_ = service.Until(ctx, r.Watch, func() bool { return told && !slices.ContainsFunc(expected, missing) }) // or the grace is over
	sub, err := r.conn.QueueSubscribe(wire.Roster, "registries", r.tellRoster)
	close(r.settled)
	if err == nil {
		<-r.ctx.Done()
		_ = sub.Unsubscribe() // fails only when the connection is closed
	}
}

func (r *Registry) tellRoster(m *nats.Msg) {
	if r.Settled(r.ctx) != nil {
		return
	}
	entries := []Place{}
	for _, w := range r.Workers() {
		if !w.doubted.Load() {
			entries = append(entries, Place{w.Name, w.Instance})
		}
	}
	_ = m.Respond(rawjson.Marshal(entries)) // else the newcomer waits a little longer
}

// Settled waits until the registry has heard from every worker that is on the
// broker now, so that an absence means something.
func (r *Registry) Settled(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*wire.Silence, errNoBroker)
	defer cancel()
	select {
	case <-r.settled:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for !r.conn.IsClosed() && r.ctx.Err() == nil {
		recovered := r.conn.Stats().Reconnects == 0 || r.Steady() > grace
		if recovered && r.conn.IsConnected() && r.conn.FlushWithContext(ctx) == nil {
			return r.CatchUp(ctx)
		}
		if err := service.Sleep(ctx, grace/20); err != nil {
			return err
		}
	}
	return nats.ErrConnectionClosed
}

// CatchUp waits until the loop has read all that is in its inbox.
func (r *Registry) CatchUp(ctx context.Context) error {
	marker, passed := new(nats.Msg), make(chan struct{})
	r.mu.Lock()
	r.barriers[marker] = passed
	r.mu.Unlock()
	defer r.passBarrier(marker)
	for inbox := r.inbox; ; inbox = nil {
		select {
		case inbox <- marker:
		case <-passed:
			return nil
		case <-r.ctx.Done():
			return nats.ErrConnectionClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Registry) passBarrier(marker *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if passed := r.barriers[marker]; passed != nil {
		close(passed)
		delete(r.barriers, marker)
	}
}
