package node

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/peers"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/ranking"
	"github.com/toolfab/toolfab/internal/gateway/results"
	"github.com/toolfab/toolfab/internal/gateway/sso"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node/telemetry"
	"github.com/toolfab/toolfab/internal/service"
)

// startGateway puts together the guards, the chain and the doors. It runs after
// the broker is open, if the node has one.
func (n *Node) startGateway() error {
	inv := n.Inventory()
	var kept *results.Store
	var keeper guardrail.Keeper
	if n.broker != nil {
		kept = results.New(n.broker, func() inventory.Results { return n.Inventory().Gateway.Results })
		keeper = kept.Keep
	}
	if err := builtin.CheckScripts(&inv.Gateway); err != nil {
		return err
	}
	if err := n.startRanker(); err != nil {
		return err
	}
	if err := n.startGuard(keeper); err != nil {
		return err
	}
	n.metrics = telemetry.NewMetrics(n.services, n.hits, n.health, n.control().Survey)
	parts := gateway.ChainParts{Guard: n.guard, Ranker: n.ranker, Gate: n.auth.Gate, Telemetry: []service.Middleware{n.tracer.Gateway, n.metrics.Wrap}}
	n.metrics.Count("toolfab_audit_lines_dropped_total", n.guard.Audit().Log.Dropped)
	if n.jobs != nil {
		parts.Accounts = n.startAccounts()
		parts.Tasks = tasks.New(tasks.Config{Jobs: n.jobs, Guard: n.guard, Inventory: n.Inventory, Log: n.log})
		n.onShutdown(func(context.Context) { parts.Tasks.Close() })
	}
	n.publisher = publish.New(publish.Config{
		Services: n.services, Guard: n.guard, Chain: gateway.NewChain(parts),
		Naming: n.naming(), MaxTools: inv.Limits.Tools, MaxCalls: inv.Limits.Calls, Log: n.log,
		MaxDepth: inv.Limits.Depth, Key: n.guard.Key,
		Memory: n.memory, Hits: n.hits, Incomplete: func() bool { return n.router != nil && n.router.Incomplete() },
	})
	own := builtin.Config{Gateway: n.publisher, Services: n.services, Inventory: n.Inventory, Ranker: n.ranker, Control: n.control(), Fault: n.fault, Health: n.health}
	own.Scripts = builtin.ScriptConfig{Memory: n.memory, CanSignIn: n.auth.CanSignIn}
	n.door = mcpdoor.New(n.publisher, inv.Limits.Door())
	if n.broker != nil {
		own.Workers = func(name string) []string { return registry.Names(n.jobs.Registry().Hosts(name)) }
		own.Discover, own.Private, own.ReadResult = n.router.Refresh, n.tokens.Tools(), new(kept.Tool(n.mayRead))
		own.Scripts.Run = n.router.RunOwn
		n.door.UseTasks(parts.Tasks)
		n.auth.Gate.Disabled, n.door.Outlived = n.door.EndSessions, n.auth.Gate.DisabledSince
	}
	n.builtin = builtin.New(own)
	n.showMenu()
	n.onShutdown(func(context.Context) {
		n.door.Close()
		n.publisher.Close()
		n.builtin.Close()
	})
	stopLinting := guard.FollowLint(n.Inventory, n.services, n.publisher.Watch, n.publisher.LongNames, n.log)
	n.onShutdown(func(context.Context) { stopLinting() })
	n.door.UseHits(n.hits)
	return n.shareSessions()
}

func (n *Node) startRanker() error {
	var shared store.Broker
	if n.broker != nil {
		shared = n.broker
	}
	n.ranker = ranking.New(shared, n.log)
	settings, err := n.ranker.Load(n.Inventory().Gateway.Ranking)
	if err == nil {
		n.ranker.Use(settings)
		n.onShutdown(func(context.Context) { n.ranker.Close() })
	}
	return err
}

// shareSessions lets any gateway on the broker serve this one's sessions.
func (n *Node) shareSessions() error {
	if n.broker == nil {
		return nil
	}
	others := func() int {
		isSelf := func(w *registry.Worker) bool { return w.Instance == n.worker.Instance() }
		return len(slices.DeleteFunc(n.jobs.Registry().Hosts(builtin.Name), isSelf))
	}
	p := peers.New(peers.Config{Broker: n.broker, Key: n.guard.Key, Others: others, Idle: n.Inventory().Limits.SessionIdle, Log: n.log})
	n.onShutdown(func(context.Context) { p.Close() })
	return n.door.UsePeers(p)
}

// fault gives a service's stderr only to operators and admins, as it may quote any call.
func (n *Node) fault(c service.Caller, svc, failure string, catalog *service.Catalog) (cause, stderr string) {
	rules := n.guard.Current()
	if c.Operator || n.auth.IsAdmin(c) {
		stderr = strings.TrimSpace(rules.Stderr(svc, catalog))
	} else if n.auth.Enabled() && failure != catalog.Error { // it may concern a tool that is hidden from the caller
		failure = cmp.Or(catalog.Error, "an admin can see why, in the console or with toolfab status")
	}
	return rules.Redact(svc, failure), stderr
}

// mayRead reports whether a request may read what a tool's call has left behind.
func (n *Node) mayRead(req *service.Request, svc, tool string) bool {
	return n.guard.Allows(req.Caller, svc, tool) && n.publisher.Reaches(publish.Scope(req.Door.Scope), svc, tool)
}

// showMenu arranges the lists of tools as the inventory in force says.
func (n *Node) showMenu() {
	n.publisher.UseToolsets(n.guard.Toolsets(n.Inventory().Gateway.Toolsets))
	n.publisher.Show(n.builtin.Menu(n.Inventory().Gateway, n.guard.Current().Keeps))
}

func (n *Node) naming() publish.Naming {
	settings := n.Inventory().Gateway
	if n.Inventory().Path == "" {
		return publish.Naming{Style: publish.OwnNames, Max: settings.MaxName}
	}
	return publish.Naming{Style: publish.NamingStyle(settings.Naming), Max: settings.MaxName}
}

type guardParts struct {
	guard     *guard.Guard
	auth      *auth.Authenticator
	tokens    *auth.Tokens  // nil on a standalone node
	site      *browser.Site // likewise
	sso       *sso.Server   // likewise
	addresses []string      // where it listens; reloading guards this
	auditOut  auditOutput
}

// An auditOutput is stdout, unless that carries MCP.
type auditOutput struct{ taken atomic.Bool }

func (o *auditOutput) Write(lines []byte) (int, error) {
	if o.taken.Load() {
		return os.Stderr.Write(lines)
	}
	return os.Stdout.Write(lines)
}

// startGuard runs after the broker is open, if the node has one.
func (n *Node) startGuard(keeper guardrail.Keeper) (err error) {
	inv := n.Inventory()
	if n.broker != nil {
		if n.tokens, err = auth.OpenTokens(n.broker); err != nil {
			return err
		}
		n.onShutdown(func(context.Context) { n.tokens.Close() })
	}
	n.auth = auth.New(inv.Gateway, n.tokens, n.log)
	if n.broker != nil {
		n.auth.Gate = auth.NewGate(auth.NewUsers(n.broker), n.log)
		n.onShutdown(func(context.Context) { n.auth.Gate.Close() })
		root := func(r *http.Request) string { return n.auth.Settings().RootFor(r) }
		n.site = browser.NewSite(root, store.SharedKey(n.broker, "browser.v1"), n.log)
		n.sso = sso.New(sso.Config{Auth: n.auth, Site: n.site, Store: sso.NewStore(n.broker), Tokens: n.tokens, Log: n.log})
		n.auth.Logins = n.sso
	}
	n.guard, err = guard.New(guard.Config{Inventory: inv, Services: n.services, Broker: n.broker, Keeper: keeper, CanSignIn: n.auth.CanSignIn, LockFault: n.lock.set, Stdout: &n.auditOut, Log: n.log})
	if err != nil {
		return err
	}
	n.onShutdown(func(context.Context) { n.guard.Close() })
	stopLogging := n.guard.LogFailedStarts()
	n.onShutdown(func(context.Context) { stopLogging() })
	return nil
}

// reloadGuard puts a new inventory's rules in force, or changes nothing.
func (n *Node) reloadGuard(inv *inventory.Inventory) error {
	for _, address := range n.addresses {
		if err := auth.CheckExposure(address, inv.Gateway.Auth); err != nil {
			return err
		}
	}
	if err := n.guard.Reload(inv); err != nil {
		return err
	}
	n.auth.Reload(inv.Gateway)
	return nil
}

// releaseHeld answers the calls that await approval, which would hold up a
// drain. Their approvals stay in the broker for a retry to join.
func (n *Node) releaseHeld() {
	if n.guard != nil && n.guard.Approvals() != nil {
		n.guard.Approvals().Close()
	}
}

// signIn returns how HTTP callers sign in, which a reload may change. It
// refuses an address that would leave the gateway open.
func (n *Node) signIn(settings inventory.Gateway) (func(http.ResponseWriter, *http.Request) (service.Caller, bool), error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if err := auth.CheckExposure(settings.Listen, n.Inventory().Gateway.Auth); err != nil {
		return nil, err
	}
	n.addresses = append(n.addresses, settings.Listen)
	return n.auth.SignIn, nil
}

// stdioCaller is who the client of serve --stdio is: the holder of the token in
// the environment, or else anonymous. The context ends when that token does.
func (n *Node) stdioCaller(ctx context.Context) (context.Context, service.Caller, error) {
	n.auditOut.taken.Store(true)
	bearer := os.Getenv(auth.TokenVariable)
	if bearer == "" {
		return ctx, service.Caller{}, nil
	}
	caller, err := n.auth.Identify(ctx, bearer)
	if err != nil {
		return nil, caller, fmt.Errorf("%s: %w", auth.TokenVariable, err)
	}
	return n.auth.While(ctx, bearer), caller, nil
}
