// Package guard puts the guards in front of the services, in this order: audit,
// sealed state, policy and lock, call guardrails, rate limits, approval and
// result guardrails.
package guard

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what a [Guard] is made of. Only Inventory and Services are needed.
type Config struct {
	Inventory *inventory.Inventory
	Services  service.Directory
	// Broker holds what gateways share. With none, no call can be approved
	// and nothing is written to the state folder.
	Broker *broker.Broker
	// Keeper stores the results that pass a limit with keep: true.
	Keeper guardrail.Keeper
	// Stdout takes the audit log if the inventory sends it there.
	Stdout io.Writer
	Log    *slog.Logger
}

// A Guard decides what callers see and do. It is safe for concurrent use, and
// its Watch tells when the rules or the lock change.
type Guard struct {
	service.Signal

	config   Config
	swap     sync.Mutex // orders the writers of rules
	rules    atomic.Pointer[ruleset]
	meter    ratelimit.Meter
	sealer   service.Sealer
	recorder audit.Recorder
	desk     *approval.Desk // nil with no broker
	stops    []func()
}

// minPatience is the least time that a caller has to answer a question.
const minPatience = 10 * time.Minute

// New makes a guard, which follows the lock file until Close.
func New(config Config) (*Guard, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	patience := max(minPatience, config.Inventory.Limits.CallTime)
	g := &Guard{config: config}
	g.sealer.Key, g.sealer.Lifetime = stateKey(config.Broker), patience
	g.recorder.Log, g.recorder.Patience, g.recorder.Arguments = audit.NewLog(config.Log), patience, g.loggedArguments
	path := LockPath(config.Inventory)
	seen := textfile.Stamp(path)
	locked, err := ReadLock(path)
	if err != nil {
		return nil, err
	}
	g.rules.Store(newRuleset(config.Inventory, locked))
	if err := cmp.Or(g.Reload(config.Inventory), g.share()); err != nil {
		g.Close()
		return nil, err
	}
	if path != "" {
		ctx, cancel := context.WithCancel(context.Background())
		var follower sync.WaitGroup
		follower.Go(func() { g.followLock(ctx, path, seen) })
		g.stops = append(g.stops, cancel, follower.Wait)
	}
	return g, nil
}

// Reload swaps in an inventory's rules. Approvals, rate buckets and calls
// under way are kept. After an error the old rules stand.
func (g *Guard) Reload(inv *inventory.Inventory) error {
	var out io.Writer
	switch a := inv.Gateway.Audit; {
	case a.Output == "stdout":
		out = g.config.Stdout
	case a.Output == "file" && (a.File != "" || g.config.Broker != nil):
		out = audit.FilesOf(inv)
		if _, err := out.Write(nil); err != nil {
			return fmt.Errorf("opening the audit log (gateway.audit.file moves it): %w", err)
		}
	}
	g.recorder.Log.SetOutput(out)
	g.update(func(old *ruleset) *ruleset { return newRuleset(inv, old.lock) })
	return nil
}

func (g *Guard) update(change func(*ruleset) *ruleset) {
	g.swap.Lock()
	g.rules.Store(change(g.rules.Load()))
	g.swap.Unlock()
	g.Fire()
}

// Close ends the waits for approval and flushes the audit log. Call it before
// closing the broker.
func (g *Guard) Close() {
	for _, stop := range g.stops {
		stop()
	}
	g.recorder.Close()
}

// Wrap puts every guard around a handler.
func (g *Guard) Wrap(next service.Handler) service.Handler { return g.Admit(g.Deliver(next)) }

// Admit is the guards that stand before a call. It is for a handler that only
// starts the work: its result must later pass [Guard.Deliver].
func (g *Guard) Admit(next service.Handler) service.Handler {
	return service.Chain(next, g.recorder.Wrap, g.sealer.Wrap, g.recorder.Resume, g.screen)
}

// Audit is the log, for those who listen to calls as they start and end.
func (g *Guard) Audit() *audit.Log { return g.recorder.Log }

// Approvals is nil if there is no broker.
func (g *Guard) Approvals() *approval.Desk { return g.desk }

// Drift lists how the tools differ from the lock, if there is one.
func (g *Guard) Drift() []Change { return g.rules.Load().lock.Drift(g.config.Services) }
