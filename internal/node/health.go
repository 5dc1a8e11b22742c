package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

// probeEvery is the pause between writes that test the job store.
const probeEvery = 2 * time.Second

// A lastError is the result of the latest try at something.
type lastError struct{ err atomic.Pointer[error] }

func (l *lastError) set(err error) { l.err.Store(&err) }

func (l *lastError) get() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}

// health is what /readyz, get_status and the metrics report. It never waits.
func (n *Node) health() []service.Check {
	if n.standalone() {
		return nil
	}
	var away error
	if !n.broker.Conn().IsConnected() {
		away = errors.New("reconnecting")
	}
	return []service.Check{
		{Part: "broker", Err: away, Problem: "the broker is away", Vital: true},
		{Part: "store", Err: cmp.Or(n.broker.StoreFailure(), n.jobStore.get()), Problem: "a store is failing", Vital: true},
		{Part: "reload", Err: n.reload.get(), Problem: "the last reload was refused"},
		{Part: "lock", Err: n.lock.get(), Problem: "the lock withholds tools, or cannot be read"},
	}
}

// watchJobStore probes the job store until Shutdown, as a server in another
// process does not say when it has stopped writing.
func (n *Node) watchJobStore(dispatcher *jobs.Dispatcher) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for failures := 0; service.Sleep(ctx, probeEvery) == nil; {
			if !n.broker.Conn().IsConnected() {
				continue // which is reported as such
			}
			err := cmp.Or(dispatcher.Failure(), n.jobs.Probe(ctx))
			if err == nil {
				if failures > 1 {
					n.log.Info("the job store works again")
				}
				failures = 0
				n.jobStore.set(nil)
			} else if failures++; failures == 2 && ctx.Err() == nil { // one may meet a change of leader
				n.log.Error("the job store is failing: check the broker's disk and log", "error", err)
				n.jobStore.set(fmt.Errorf("the job store: %w", err))
			}
		}
	})
	n.onShutdown(func(context.Context) {
		cancel()
		watching.Wait()
	})
}
