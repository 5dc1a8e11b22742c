package worker

import (
	"context"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// holdOutcome is how long past its deadline an outcome waits to be collected.
	holdOutcome = time.Hour
	// generation is the least number of forgotten keys that stay recognised.
	generation = 1 << 16
)

// durableCalls are the calls of jobs. Such a call outlives its caller, so that
// another can collect the outcome, and a repeat of it never runs.
type durableCalls struct {
	runs map[string]*durableRun
	// The forgotten keys, in two generations that bound their number.
	forgotten, forgottenBefore map[string]bool
}

type durableRun struct {
	cancel  context.CancelFunc
	expires time.Time
	done    chan struct{}
	outcome wire.Message

	mu       sync.Mutex
	listener *call           // the latest to ask
	progress *service.Notice // the latest report
}

// attach starts a durable call or joins it, and waits for its encoded outcome.
func (w *Worker) attach(c *call, e *wire.Envelope) wire.Message {
	if err := w.confirm(c.ctx, c, e); err != nil {
		return nil // the call has been cancelled
	}
	run := w.startOnce(c, e)
	if run == nil {
		return wire.EncodeOutcome(nil, service.Errorf(service.CodeOutcomeUnknown, "worker %s no longer holds the job's result: its outcome is unknown", w.name))
	}
	run.listen(c)
	select {
	case <-run.done:
		return run.outcome
	case <-c.ctx.Done():
		return nil
	}
}

// startOnce returns the run of a key, or nil if the key has been forgotten.
func (w *Worker) startOnce(c *call, e *wire.Envelope) *durableRun {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.durable.forgotten[e.Key] || w.durable.forgottenBefore[e.Key] {
		return nil
	}
	if run := w.durable.runs[e.Key]; run != nil {
		return run
	}
	ctx, cancel := context.WithCancel(w.ctx)
	run := &durableRun{cancel: cancel, expires: time.Now().Add(e.Timeout).Add(holdOutcome), done: make(chan struct{}), listener: c}
	w.durable.add(e.Key, run)
	e.Sink = run.notify
	e.Memory = w.memory.Claim(e.Caller.Owner())
	go func() {
		defer close(run.done)
		context.AfterFunc(ctx, e.Memory.Release) // the outcome is held until it is forgotten
		reply, err := w.run(ctx, e, func(context.Context) error { return nil })
		if err == nil && reply.Parked && ctx.Err() != nil {
			service.Abandon(ctx, service.Route(w.services), nextRound(e, reply))
		}
		run.outcome = wire.EncodeOutcome(reply, err)
	}()
	return run
}

func (k *durableCalls) add(key string, run *durableRun) {
	if k.runs == nil {
		k.runs = map[string]*durableRun{}
	}
	k.runs[key] = run
}

// listen makes a call the one that gets the run's notices. A new one gets the latest
// progress, which may have come while nobody listened.
func (run *durableRun) listen(c *call) {
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.listener != c && run.progress != nil {
		c.notify(*run.progress)
	}
	run.listener = c
}

func (run *durableRun) notify(n service.Notice) {
	run.mu.Lock()
	defer run.mu.Unlock()
	if n.Method == service.Progress {
		run.progress = &n
	}
	if run.listener != nil {
		run.listener.notify(n)
	}
}

// Adopt makes a call that is under way in this process a durable one. It returns
// where to send its notices and, once, its outcome.
func (w *Worker) Adopt(key string, req *service.Request, cancel context.CancelFunc) (notify func(service.Notice), finish func(*service.Reply, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The service's own deadline ends the call, and only then does holdOutcome begin.
	run := &durableRun{cancel: cancel, expires: time.Now().AddDate(1, 0, 0), done: make(chan struct{})}
	w.durable.add(key, run)
	stop := context.AfterFunc(w.ctx, cancel)
	return run.notify, func(reply *service.Reply, err error) {
		stop()
		w.noteLimit(req, reply, err)
		run.outcome = wire.EncodeOutcome(reply, err)
		close(run.done)
		w.mu.Lock()
		defer w.mu.Unlock()
		run.expires = time.Now().Add(holdOutcome)
	}
}

// forget cancels a durable call, or stops one that is on its way from starting.
// The worker's mutex is held.
func (w *Worker) forget(key string) {
	k := &w.durable
	if run := k.runs[key]; run != nil {
		run.cancel()
		delete(k.runs, key)
	}
	if k.forgotten == nil || len(k.forgotten) >= generation {
		k.forgotten, k.forgottenBefore = map[string]bool{}, k.forgotten
	}
	k.forgotten[key] = true
	if w.isDraining() {
		w.idle.Fire()
	}
}
