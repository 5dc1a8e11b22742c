package jobs

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// refreshEvery is how often a runner reads its record, in case a nudge was lost.
const refreshEvery = 3 * time.Second

var errTakenOver = errors.New("another dispatcher has taken over the job")

// A runner is a dispatcher's work on one job.
type runner struct {
	*Dispatcher
	delivery  jetstream.Msg // guarded by the dispatcher's mutex
	delivered time.Time
	token     string
	nudges    chan struct{}

	spec *spec
	// shares, by run, and tally are nil unless the job's hosts are divided.
	shares  []service.Share
	tally   *registry.Tally
	events  atomic.Int64
	changed service.Signal

	writing sync.Mutex
	record  atomic.Pointer[record]
	owns    bool // the token has been stored; guarded by writing
}

func (r *runner) nudge() {
	select {
	case r.nudges <- struct{}{}:
	default:
	}
}

// run returns nil once the job has ended.
func (r *runner) run(m jetstream.Msg) error {
	ctx, cancel := context.WithCancelCause(r.alive)
	defer cancel(nil)
	if err := r.begin(ctx, m); err != nil {
		return err
	}
	go r.watchRecord(ctx, cancel) // ends with the context
	drive := func(run int) {
		if err := (&driver{runner: r, index: run}).drive(ctx); err != nil {
			cancel(err)
		}
	}
	var others sync.WaitGroup
	for run := 1; run < len(r.spec.Workers); run++ {
		others.Go(func() { drive(run) })
	}
	drive(0)
	others.Wait()
	if ctx.Err() == nil {
		return nil
	}
	if last := r.record.Load(); last.Status.Ended() {
		r.client.forget(last)
		return nil
	}
	return context.Cause(ctx)
}

// watchRecord follows the changes that others make to the record.
func (r *runner) watchRecord(ctx context.Context, stop context.CancelCauseFunc) {
	for {
		select {
		case <-r.nudges:
		case <-time.After(refreshEvery):
			if r.record.Load().revision == 0 {
				continue // one that only waits in line finds out when it writes
			}
		case <-ctx.Done():
			return
		}
		if err := r.refresh(ctx); err != nil {
			stop(err)
		}
	}
}

func (r *runner) begin(ctx context.Context, m jetstream.Msg) (err error) {
	if r.needsOther() {
		return errNoLender
	}
	if err := r.loadShares(ctx); err != nil {
		return err
	}
	// A first delivery has no record as a rule, and the first write finds out.
	first := r.spec.record()
	if meta, err := m.Metadata(); err != nil || meta.NumDelivered > 1 {
		if first, err = r.client.load(ctx, r.spec.ID); err != nil {
			return err
		}
		last, err := r.client.lastEventNumber(ctx, r.spec.ID)
		if err != nil {
			return err
		}
		r.events.Store(last)
	}
	r.record.Store(first)
	if first.revision == 0 || first.Status.Ended() {
		return nil
	}
	return r.update(ctx, func(*record) bool { return false })
}

// request is read for each round, so that a large one takes no memory while
// its job waits in line or for an answer.
func (r *runner) request(ctx context.Context, run runRecord) (req service.Request, err error) {
	if req, err = unpack[service.Request](ctx, r.client, r.spec.Request); err != nil {
		return req, err
	}
	if req.Meta.Get("progressToken") == nil {
		req.Meta = req.Meta.With("progressToken", rawjson.Quote(r.spec.ID))
	}
	if !run.midway() {
		return req, nil
	}
	asked, err := unpack[registry.Outcome](ctx, r.client, run.Outcome)
	if err == nil {
		req.State = asked.Reply.State
		req.Answers, err = unpack[rawjson.Object](ctx, r.client, run.Answers)
	}
	return req, err
}

// update stores a change if it reports true, and in any case makes the job
// this runner's. It may be applied more than once, each time to a newer record.
func (r *runner) update(ctx context.Context, change func(*record) bool) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	latest, err := r.client.update(ctx, r.record.Load(), func(next *record) error {
		if err := r.check(next); err != nil {
			return err
		}
		if !change(next) && r.owns {
			return errUnchanged
		}
		next.Dispatcher = r.token
		return nil
	})
	r.owns = r.owns || err == nil
	r.record.Store(latest)
	return err
}

// check says why the runner must stop, if it must.
func (r *runner) check(latest *record) error {
	switch {
	case latest.Status.Ended():
		return ErrEnded
	case r.owns && latest.Dispatcher != r.token:
		return errTakenOver
	}
	return nil
}

// refresh looks for an answer, a cancellation or a successor.
func (r *runner) refresh(ctx context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	latest, err := r.client.load(ctx, r.spec.ID)
	switch {
	case errors.Is(err, ErrUnknown):
		r.client.forget(r.record.Load())
		return err
	case err != nil || latest.revision < r.record.Load().revision:
		return ctx.Err() // the store is away or behind, which need not stop a call
	case !r.owns && !latest.Status.Ended():
		return nil // only a write may take over another's runs
	}
	r.record.Store(latest)
	r.changed.Fire()
	return r.check(latest)
}
