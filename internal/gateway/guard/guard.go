// Package guard holds the rules: a pure judge, the steps of the chain that
// apply its verdicts, the lock, and the checks of the rules themselves.
package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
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
	// CanSignIn reports whether someone who signed in earlier still could. With
	// none, nobody's sign-in lapses.
	CanSignIn func(context.Context, service.Caller) (bool, error)
	// LockFault, if set, hears why the lock withholds tools or cannot be read, or else nil.
	LockFault func(error)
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
	rules    atomic.Pointer[Rules]
	meter    ratelimit.Meter
	sealer   sealer
	recorder audit.Recorder
	desk     *approval.Desk // nil with no broker
	inputs   schema.Inputs
	stops    []func()
}

// minAnswerTime is the least time that a caller has to answer a question.
const minAnswerTime = 10 * time.Minute

// New makes a guard, which follows the lock file until Close.
func New(config Config) (*Guard, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	answerTime := max(minAnswerTime, config.Inventory.Limits.CallTime)
	g := &Guard{config: config}
	g.sealer.Key, g.sealer.Lifetime, g.sealer.Resumed = stateKey(config.Broker), answerTime, g.recorder.Answered
	g.recorder.Log, g.recorder.AnswerTime, g.recorder.Arguments = audit.NewLog(config.Log), answerTime, loggedArguments
	g.recorder.Error = loggedError
	path := LockPath(config.Inventory)
	seen := textfile.Stamp(path)
	locked, err := ReadLock(path)
	if err != nil {
		return nil, err
	}
	g.rules.Store(NewRules(config.Inventory, locked))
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
		var err error
		if out, err = audit.FilesOf(inv).Open(); err != nil {
			return fmt.Errorf("opening the audit log (gateway.audit.file moves it): %w", err)
		}
	}
	g.recorder.Log.SetOutput(out)
	g.update(func(old *Rules) *Rules { return NewRules(inv, old.lock) })
	return nil
}

func (g *Guard) update(change func(*Rules) *Rules) {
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

// Audit records the calls.
func (g *Guard) Audit() *audit.Recorder { return &g.recorder }

// Key returns the secret that the broker's gateways agree on.
func (g *Guard) Key(ctx context.Context) ([]byte, error) { return g.sealer.Key(ctx) }

// Approvals is nil if there is no broker.
func (g *Guard) Approvals() *approval.Desk { return g.desk }

// Drift lists how the tools differ from the lock, if there is one.
func (g *Guard) Drift() []Change { return g.rules.Load().lock.Drift(g.config.Services) }

// Current returns the rules in force.
func (g *Guard) Current() *Rules { return g.rules.Load() }

// lookUp returns a nil service, and an empty catalog, if no worker has it now.
func (g *Guard) lookUp(svc string) (service.Service, *service.Catalog) {
	if s := g.config.Services.Get(svc); s != nil {
		return s, s.Catalog()
	}
	return nil, new(service.Catalog)
}

// Plan is [Rules.Plan] by the rules and the catalog of this moment.
func (g *Guard) Plan(c service.Caller, method service.Method, svc, name string) *Plan {
	_, catalog := g.lookUp(svc)
	return g.rules.Load().Plan(c, catalog, method, svc, name)
}

// Sees reports whether policy and the lock let a caller know of something. An
// empty name stands for the service itself.
func (g *Guard) Sees(c service.Caller, method service.Method, svc, name string) bool {
	if rules := g.rules.Load(); c.Operator || len(rules.Policy) == 0 && rules.lock == nil {
		return true
	}
	return !g.Plan(c, method, svc, name).Visibility().Hidden
}

// Allows is [Plan.Allowed] for a tool.
func (g *Guard) Allows(c service.Caller, svc, tool string) bool {
	return g.Plan(c, service.CallTool, svc, tool).Allowed()
}

// Audience is the same for callers to whom the same rules apply.
func (g *Guard) Audience(c service.Caller) string {
	if c.Operator {
		return "operator"
	}
	return g.rules.Load().audience(c)
}

// Outline is [Plan.Outline] less the lock, which may have changed since a call was made.
func (g *Guard) Outline(c service.Caller, method service.Method, svc, name string) Explanation {
	p := g.Plan(c, method, svc, name)
	p.withheld = false
	return p.Outline()
}

// Shown is [Rules.Shown] by the rules in force.
func (g *Guard) Shown(svc string, catalog *service.Catalog, t *service.Tool) *service.Tool {
	return g.rules.Load().Shown(svc, catalog, t)
}

// Guardrails lists those in force for a caller: the author's, then the inventory's.
func (g *Guard) Guardrails(c service.Caller, svc string, t *service.Tool) (rails []service.Guardrail, results []service.ResultGuardrail) {
	p := Plan{target: target{Service: svc, Names: t.Names(), Tool: t}, rules: g.rules.Load(), caller: c}
	if !p.rules.DisableBuiltinGuardrails {
		rails, results = slices.Clip(t.Guardrails), slices.Clip(t.ResultGuardrails)
	}
	d := p.outline()
	for _, rule := range d.guardrails {
		rails = append(rails, rule.Guardrail)
	}
	for _, rule := range d.results {
		results = append(results, rule.ResultGuardrail)
	}
	return rails, results
}

const lockPoll = 250 * time.Millisecond

// followLock rereads the lock when it changes, and reports what it withholds.
func (g *Guard) followLock(ctx context.Context, path, seen string) {
	changes, stop := service.Changes(g.config.Services.Watch)
	defer stop()
	poll := time.NewTicker(lockPoll)
	defer poll.Stop()
	var fault error // of the last read
	for reported := g.report(nil, nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-changes:
		case <-poll.C:
			now := textfile.Stamp(path)
			_, mayPass := errors.AsType[*fs.PathError](fault) // such as a lack of descriptors
			if now == seen && !mayPass {
				continue
			}
			var locked *Lock
			if locked, fault = ReadLock(path); now == seen && fault != nil {
				continue
			}
			seen = now
			g.useLock(locked, fault)
		}
		reported = g.report(reported, fault)
	}
}

// useLock puts the outcome of a read in force, and logs what that changes.
func (g *Guard) useLock(locked *Lock, err error) {
	g.update(func(old *Rules) *Rules {
		switch {
		case err != nil:
			g.config.Log.Error("cannot read the lock, so no tool is newly accepted", "error", err)
			locked = cmp.Or(old.lock, new(Lock))
		case locked != nil:
			g.config.Log.Info("toolfab.lock was written, and is in force")
		case old.lock != nil:
			g.config.Log.Warn("toolfab.lock was removed, so new and changed tools are no longer withheld")
		}
		return NewRules(old.inventory, locked)
	})
}

// report logs each withheld tool that is not among those reported before.
// The fault is that of the lock's last read.
func (g *Guard) report(before map[Change]bool, fault error) map[Change]bool {
	now, withheld := map[Change]bool{}, 0
	for _, change := range g.Drift() {
		now[change] = true
		if change.Kind == ToolRemoved {
			continue
		}
		withheld++
		if !before[change] {
			g.config.Log.Warn("a tool is withheld because it is not as in toolfab.lock: read the diff, then run toolfab lock",
				"service", change.Service, "tool", change.Tool, "kind", change.Kind, "diff", change.Diff)
		}
	}
	if fault == nil && withheld > 0 {
		fault = fmt.Errorf("tools that are not as in toolfab.lock are withheld (%d): read the diff with toolfab check, then run toolfab lock", withheld)
	}
	if g.config.LockFault != nil {
		g.config.LockFault(fault)
	}
	return now
}

// resumedSubject carries each round that was answered at another gateway than
// the one that asked.
const resumedSubject = "toolfab.guard.resumed"

// share joins the other gateways on the broker.
func (g *Guard) share() (err error) {
	b := g.config.Broker
	if b == nil {
		return nil
	}
	if g.desk, err = approval.NewDesk(b, g.config.Log); err != nil {
		return err
	}
	g.desk.Approvers, g.desk.Record = g.approversOf, g.recordLeft
	g.stops = append(g.stops, g.desk.Close)
	stopWriting, err := g.desk.WriteOwedLines()
	if err != nil {
		return err
	}
	g.stops = append(g.stops, stopWriting)
	stopSharing, err := g.meter.Share(b.Conn())
	if err != nil {
		return err
	}
	g.stops = append(g.stops, stopSharing)
	sub, err := b.Conn().Subscribe(resumedSubject, func(m *nats.Msg) { g.recorder.Forget(string(m.Data)) })
	if err != nil {
		return err
	}
	// If either fails, a call is at worst also logged as unanswered.
	g.recorder.Resumed = func(round string) { _ = b.Conn().Publish(resumedSubject, []byte(round)) }
	g.stops = append(g.stops, func() { _ = sub.Unsubscribe() })
	return nil
}

// stateKey returns the key that the broker's gateways agree on, or with no
// broker one of this process's own.
func stateKey(b *broker.Broker) func(context.Context) ([]byte, error) {
	if b != nil {
		return store.SharedKey(b, "state.v1")
	}
	own := make([]byte, keySize)
	rand.Read(own)
	return func(context.Context) ([]byte, error) { return own, nil }
}
