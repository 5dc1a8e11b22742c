// Package worker hosts local services on the broker, under a name.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Worker announces a directory's services, and answers calls to them.
type Worker struct {
	// Control, if set before Join, answers [wire.Control].
	Control service.Handler

	conn     *nats.Conn
	services service.Directory
	inv      *inventory.Inventory
	log      *slog.Logger

	name     string
	nameLock *flock.Flock
	confined bool
	beat     wire.Heartbeat       // the fields that never change
	subs     []*nats.Subscription // the first is for calls
	// admitted has the calls that run or wait, and slots those that run.
	admitted, slots *limit.Calls
	memory          *limit.Memory
	hits            *limit.Hits
	// lastTick and lastPause are times since the worker started.
	lastTick, lastPause atomic.Int64
	started             time.Time

	ctx      context.Context // of every call
	cancel   context.CancelCauseFunc
	draining context.Context // ends when new calls are turned away
	drain    func()
	changed  service.Signal // what is announced
	idle     service.Signal // while draining, a call ended
	stopLoop func()
	runners  runners

	mu      sync.Mutex
	calls   map[callID]*call
	peers   map[string]*peer // by caller
	asked   map[callID]question
	durable durableCalls
}

var errStopped = service.Errorf(service.CodeOutcomeUnknown, "the worker stopped before the call finished (worker.drain): its outcome is unknown")

// New makes a worker that has yet to [Worker.Join]. Close must follow.
func New(ctx context.Context, conn *nats.Conn, inv *inventory.Inventory, services service.Directory, log *slog.Logger) (*Worker, error) {
	w := &Worker{
		conn: conn, services: services, inv: inv, log: log,
		beat: wire.Heartbeat{
			Protocol: wire.Version, Instance: rand.Text()[:16], Version: version.String(),
			Started: time.Now().UTC(), MaxCalls: inv.Worker.MaxCalls,
			MaxRequest: int(inv.Limits.Request), MaxDepth: inv.Limits.Depth, Confirms: true,
		},
		admitted: limit.NewCalls(inv.Worker.MaxCalls + maxWaiting), slots: limit.NewCalls(inv.Worker.MaxCalls), started: time.Now(),
		calls: map[callID]*call{}, peers: map[string]*peer{}, asked: map[callID]question{}, stopLoop: func() {},
		runners: runners{next: make(chan func())},
	}
	w.ctx, w.cancel = context.WithCancelCause(context.Background())
	var turnAway context.CancelFunc
	w.draining, turnAway = context.WithCancel(context.Background())
	w.drain = sync.OnceFunc(func() {
		turnAway()
		w.changed.Fire()
	})
	var err error
	w.confined, err = wire.Denied(ctx, w.conn, wire.Operator, nil)
	return w, err
}

// UseLimits has the worker count large messages against the process's memory, and
// report the limits that it hits. It must come before Join.
func (w *Worker) UseLimits(memory *limit.Memory, hits *limit.Hits) { w.memory, w.hits = memory, hits }

// Join takes a name and starts to host the services. The context bounds only that.
func (w *Worker) Join(ctx context.Context) error {
	if err := w.takeName(ctx, w.inv); err != nil {
		return err
	}
	err := errors.Join(
		w.listen(wire.To(w.name, wire.Call, w.beat.Instance), w.receive),
		w.listen(wire.To(w.name, wire.Claim), w.answerClaim),
		w.listen(wire.RollCall, func(*nats.Msg) { w.changed.Fire() }),
	)
	if err != nil {
		return err
	}
	return w.startAnnouncing(ctx)
}

func (w *Worker) listen(subject string, handle nats.MsgHandler) error {
	sub, err := w.conn.Subscribe(subject, handle)
	if err == nil {
		w.subs = append(w.subs, sub)
	}
	return err
}

// Name is the name that the worker took when it joined.
func (w *Worker) Name() string { return w.name }

// Instance tells this run of the worker from any other.
func (w *Worker) Instance() string { return w.beat.Instance }

// Confined reports whether the credential may only host services.
func (w *Worker) Confined() bool { return w.confined }

// Drain turns new calls away, and waits until those under way have ended and
// the outcomes of jobs have been collected.
func (w *Worker) Drain(ctx context.Context) error {
	w.drain()
	if len(w.subs) == 0 {
		return nil
	}
	if err := w.await(ctx, func() bool { return len(w.calls)+len(w.durable.runs) == 0 }); err != nil {
		return err
	}
	// A request that is on its way now gets a refusal, which lets its caller
	// try elsewhere, rather than silence.
	closed := w.subs[0].StatusChanged(nats.SubscriptionClosed)
	if w.conn.IsConnected() && w.subs[0].Drain() == nil {
		select {
		case <-closed:
		case <-ctx.Done():
		}
	}
	return w.await(ctx, func() bool { return len(w.calls) == 0 })
}

// await waits for a condition, which it tests with the mutex held.
func (w *Worker) await(ctx context.Context, condition func() bool) error {
	return service.Until(ctx, w.idle.Watch, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return condition()
	})
}

func (w *Worker) isDraining() bool { return w.draining.Err() != nil }

// Close cancels the calls that remain and leaves the broker. It closes no service.
func (w *Worker) Close() error {
	w.drain()
	w.cancel(errStopped)
	w.stopLoop()
	for _, sub := range w.subs {
		_ = sub.Unsubscribe() // fails only when the connection is closed
	}
	if len(w.subs) > 0 {
		last := w.beat
		last.Gone = true
		w.publish(last)
	}
	if w.nameLock != nil {
		return w.nameLock.Close()
	}
	return nil
}
