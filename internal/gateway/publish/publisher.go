// Package publish merges services into what one caller sees, and passes that
// caller's requests to the chain. Every door of the gateway uses it, and
// has no other way to a service.
package publish

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

// A Guard decides what callers see.
type Guard interface {
	Sees(c service.Caller, method service.Method, svc, name string) bool
	// Shown is a tool as the overrides publish it, with its new name in its definition.
	Shown(svc string, catalog *service.Catalog, t *service.Tool) *service.Tool
	// Audience is equal for callers who see the same lists.
	Audience(c service.Caller) string
	Guardrails(c service.Caller, svc string, t *service.Tool) ([]service.Guardrail, []service.ResultGuardrail)
	Watch(changed func()) (stop func())
}

// A Config is what a [Publisher] is made of.
type Config struct {
	Services service.Directory
	// Guard and Chain are nil only where a user relays their own server to
	// themselves. Chain returns [service.ErrHidden] for what the caller may not know of.
	Guard  Guard
	Chain  service.Handler
	Naming Naming
	// Verbatim repairs no definition, where a door stands in for one server.
	Verbatim bool
	// MaxTools bounds the merged list. Zero means 50,000.
	MaxTools int
	// MaxCalls bounds the requests that all doors have open. Zero means 10,000.
	MaxCalls int
	// MaxDepth bounds the nesting of arguments that came as JSON text. Zero
	// means the default of limits.depth.
	MaxDepth int
	// Key returns the secret that gateways share. Only toolsets need it.
	Key func(context.Context) ([]byte, error)
	// Memory and Hits may be nil.
	Memory *limit.Memory
	Hits   *limit.Hits
	// Incomplete, if set, reports whether services that run may be missing for now.
	Incomplete func() bool
	Log        *slog.Logger
}

// A Publisher is safe for concurrent use. Its Watch tells of any change that
// may have altered a list.
type Publisher struct {
	service.Signal

	config Config
	naming atomic.Pointer[Naming]
	menu   atomic.Pointer[Menu]
	calls  *limit.Calls
	cache  atomic.Pointer[cache]
	stops  []func()
	warned sync.Map // the last warning about each service

	toolsets atomic.Pointer[map[Scope]*Toolset]
}

// New makes a publisher, which watches its services and guard until Close.
func New(config Config) *Publisher {
	config.Guard = cmp.Or[Guard](config.Guard, unguarded{})
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.MaxTools = cmp.Or(config.MaxTools, 50_000)
	config.MaxCalls = cmp.Or(config.MaxCalls, 10_000)
	config.MaxDepth = cmp.Or(config.MaxDepth, limit.DefaultDoor().Depth)
	if config.Chain == nil {
		config.Chain = service.Route(config.Services)
	}
	if config.Incomplete == nil {
		config.Incomplete = func() bool { return false }
	}
	p := &Publisher{config: config, calls: limit.NewCalls(min(config.MaxCalls, config.Memory.MaxCalls()))}
	p.menu.Store(new(Menu))
	p.UseToolsets(nil)
	p.Rename(config.Naming)
	p.stops = []func(){config.Services.Watch(p.catalogChanged), config.Guard.Watch(p.reset)}
	return p
}

// Close stops watching.
func (p *Publisher) Close() {
	for _, stop := range p.stops {
		stop()
	}
}

// Rename changes how the merged scope names things.
func (p *Publisher) Rename(scheme Naming) {
	scheme.Max = cmp.Or(scheme.Max, 64)
	p.naming.Store(&scheme)
	p.reset()
}

func (p *Publisher) reset() {
	p.cache.Store(newCache(p.config.Memory))
	p.Fire()
}

// Has reports whether a scope exists.
func (p *Publisher) Has(scope Scope) bool {
	return scope == Merged || p.toolset(scope) != nil || p.config.Services.Get(string(scope)) != nil
}

// Await waits briefly for a scope that does not exist while services may be
// missing. It fails if that is still so.
func (p *Publisher) Await(ctx context.Context, scope Scope) error {
	return p.awaitComplete(ctx, func() bool { return p.Has(scope) })
}

// rejoinWait is how long a name that is missing waits for workers to be listed.
const rejoinWait = 5 * time.Second

var errIncomplete = service.Errorf(service.CodeUnavailable, "the gateway cannot yet tell what the workers offer, as its broker is away or has just started: try again")

// awaitComplete polls, since mere time may complete the list.
func (p *Publisher) awaitComplete(ctx context.Context, found func() bool) error {
	for began := time.Now(); !found() && p.config.Incomplete(); {
		if time.Since(began) > rejoinWait || service.Sleep(ctx, 20*time.Millisecond) != nil {
			return errIncomplete
		}
	}
	return nil
}

// Shows reports whether a caller may know that a scope exists. That goes for a
// service that is starting, as it is not yet known what the caller may use of it.
func (p *Publisher) Shows(scope Scope, c service.Caller) bool {
	if scope.Merges() {
		return p.Has(scope)
	}
	s := p.config.Services.Get(string(scope))
	return s != nil && (!p.View(scope, c).Empty() || p.Sees(c, string(scope)) || s.Catalog().State == service.Starting)
}

// Settle waits until a scope's services have had their first try at starting.
func (p *Publisher) Settle(ctx context.Context, scope Scope) error {
	for _, name := range p.serviceNames(scope, p.toolset(scope)) {
		if s := p.config.Services.Get(name); s != nil {
			if err := service.Started(ctx, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// serviceNames lists the services that a scope draws on, given its toolset.
func (p *Publisher) serviceNames(scope Scope, set *Toolset) []string {
	switch {
	case scope == Merged:
		return p.config.Services.Names()
	case !scope.Merges():
		return []string{string(scope)}
	}
	return slices.DeleteFunc(slices.Clone(p.config.Services.Names()), func(name string) bool { return set == nil || !set.MayUse(name) })
}

// Tools lists what the caller may use in a scope, with its rules.
func (p *Publisher) Tools(scope Scope, c service.Caller) []service.Published {
	var published []service.Published
	for _, e := range p.View(scope, c).Entries(Tools) {
		entry := e.published()
		entry.Guardrails, entry.ResultGuardrails = p.config.Guard.Guardrails(c, e.Service, e.Tool)
		published = append(published, entry)
	}
	return published
}

// Prompts lists the prompts that the caller may use in a scope.
func (p *Publisher) Prompts(scope Scope, c service.Caller) []service.Published {
	var published []service.Published
	for _, e := range p.View(scope, c).Entries(Prompts) {
		published = append(published, e.published())
	}
	return published
}

// Sees reports whether the caller may know of a service that lists no tools.
func (p *Publisher) Sees(c service.Caller, svc string) bool {
	return p.config.Guard.Sees(c, service.CallTool, svc, "")
}

// Uses reports whether a scope draws on a service.
func (p *Publisher) Uses(scope Scope, svc string) bool {
	set := p.toolset(scope)
	return scope == Merged || scope == ServiceScope(svc) || set != nil && set.MayUse(svc)
}

type unguarded struct{}

func (unguarded) Sees(service.Caller, service.Method, string, string) bool          { return true }
func (unguarded) Audience(service.Caller) string                                    { return "" }
func (unguarded) Shown(_ string, _ *service.Catalog, t *service.Tool) *service.Tool { return t }
func (unguarded) Watch(func()) func()                                               { return func() {} }
func (unguarded) Guardrails(service.Caller, string, *service.Tool) ([]service.Guardrail, []service.ResultGuardrail) {
	return nil, nil
}
