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

// A keeper holds the calls of jobs. Such a call outlives its caller, so that
// another can collect the outcome, and a repeat of it never runs.
type keeper struct {
	runs map[string]*keptRun
	// The forgotten keys, in two generations that bound their number.
	spent, spentBefore map[string]bool
}

type keptRun struct {
	cancel  context.CancelFunc
	expires time.Time
	done    chan struct{}
	outcome wire.Message

	mu       sync.Mutex
	listener *call           // the latest to ask
	progress *service.Notice // the latest report
}

// attach starts a kept call or joins it, and waits for its encoded outcome.
func (w *Worker) attach(c *call, e *wire.Envelope) wire.Message {
	run := w.keep(c, e)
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

func (w *Worker) keep(c *call, e *wire.Envelope) *keptRun {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.kept.spent[e.Key] || w.kept.spentBefore[e.Key] {
		return nil
	}
	if run := w.kept.runs[e.Key]; run != nil {
		return run
	}
	ctx, cancel := context.WithCancel(w.ctx)
	run := &keptRun{cancel: cancel, expires: time.Now().Add(e.Timeout).Add(holdOutcome), done: make(chan struct{}), listener: c}
	w.kept.add(e.Key, run)
	e.Sink = run.notify
	go func() {
		defer close(run.done)
		run.outcome = w.run(ctx, e)
	}()
	return run
}

func (k *keeper) add(key string, run *keptRun) {
	if k.runs == nil {
		k.runs = map[string]*keptRun{}
	}
	k.runs[key] = run
}

// listen makes a call the one that hears of the run. A new one gets the latest
// progress, which may have come while nobody listened.
func (run *keptRun) listen(c *call) {
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.listener != c && run.progress != nil {
		c.notify(*run.progress)
	}
	run.listener = c
}

func (run *keptRun) notify(n service.Notice) {
	run.mu.Lock()
	defer run.mu.Unlock()
	if n.Method == service.Progress {
		run.progress = &n
	}
	if run.listener != nil {
		run.listener.notify(n)
	}
}

// Adopt makes a call that is under way in this process a kept one. It returns
// where to send its notices and, once, its outcome.
func (w *Worker) Adopt(key string, cancel context.CancelFunc) (notify func(service.Notice), finish func(*service.Reply, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The service's own deadline ends the call, and only then does it age.
	run := &keptRun{cancel: cancel, expires: time.Now().AddDate(1, 0, 0), done: make(chan struct{})}
	w.kept.add(key, run)
	stop := context.AfterFunc(w.ctx, cancel)
	return run.notify, func(reply *service.Reply, err error) {
		stop()
		run.outcome = wire.EncodeOutcome(reply, err)
		close(run.done)
		w.mu.Lock()
		defer w.mu.Unlock()
		run.expires = time.Now().Add(holdOutcome)
	}
}

// forget cancels a kept call, or sees to it that one on its way never starts.
// The worker's mutex is held.
func (w *Worker) forget(key string) {
	k := &w.kept
	if run := k.runs[key]; run != nil {
		run.cancel()
		delete(k.runs, key)
	}
	if k.spent == nil || len(k.spent) >= generation {
		k.spent, k.spentBefore = map[string]bool{}, k.spent
	}
	k.spent[key] = true
	if w.isDraining() {
		w.idle.Fire()
	}
}
