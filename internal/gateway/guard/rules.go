package guard

import (
	"fmt"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Rules are an inventory's rules and a lock. They never change: a reload makes
// new ones. They are safe for concurrent use.
type Rules struct {
	inventory.Rules
	inventory *inventory.Inventory
	lock      *Lock
	quotas    []*ratelimit.Quota
	personal  []*inventory.Scope // the scopes that name users or groups
	catalogs  sync.Map           // by service name, a *catalogFacts
}

// NewRules prepares an inventory's rules. The lock may be nil.
func NewRules(inv *inventory.Inventory, lock *Lock) *Rules {
	r := &Rules{Rules: inv.Gateway.Tools, inventory: inv, lock: lock}
	for _, limit := range r.RateLimits {
		r.quotas = append(r.quotas, ratelimit.NewQuota(limit))
	}
	r.personal = slices.DeleteFunc(r.Scopes(), (*inventory.Scope).ForAll)
	return r
}

// catalogFacts holds the toolFacts of one catalog, by *service.Tool.
type catalogFacts struct {
	catalog *service.Catalog
	tools   sync.Map
}

// toolFacts are what takes too long to work out at each call.
type toolFacts struct {
	withheld bool // by the lock
	rails    []*guardrail.CallRule
	results  []*guardrail.ResultRule
	defaults func() *guardrail.Defaults // listing tools needs none
	fault    error                      // one of the author's rules does not compile
}

func (r *Rules) facts(svc string, catalog *service.Catalog, t *service.Tool) *toolFacts {
	stored, _ := r.catalogs.Load(svc)
	cache, _ := stored.(*catalogFacts)
	if cache == nil || cache.catalog != catalog {
		cache = &catalogFacts{catalog: catalog}
		r.catalogs.Store(svc, cache)
	}
	if facts, ok := cache.tools.Load(t); ok {
		return facts.(*toolFacts)
	}
	facts := &toolFacts{withheld: !r.lock.Accepts(svc, t)}
	if !r.DisableBuiltinGuardrails {
		facts.rails, facts.results, facts.fault = AuthorRules(t)
	}
	facts.defaults = sync.OnceValue(func() *guardrail.Defaults { return guardrail.DefaultsOf(t.InputSchema()) })
	cache.tools.Store(t, facts)
	return facts
}

// AuthorRules compiles the guardrails that a tool brings with it.
func AuthorRules(t *service.Tool) (rails []*guardrail.CallRule, results []*guardrail.ResultRule, err error) {
	for i, g := range t.Guardrails {
		name := fmt.Sprintf("guardrail %d of the tool", i+1)
		rule, err := guardrail.CompileCall(name, g)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		rails = append(rails, rule)
	}
	for i, g := range t.ResultGuardrails {
		name := fmt.Sprintf("result guardrail %d of the tool", i+1)
		rule, err := guardrail.CompileResult(name, g)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		results = append(results, rule)
	}
	return rails, results, nil
}

// Plan picks the rules for a caller and one of a catalog's tools, prompts or
// resources. An empty name stands for the service itself.
func (r *Rules) Plan(c service.Caller, catalog *service.Catalog, method service.Method, svc, name string) *Plan {
	p := &Plan{target: locate(catalog, method, svc, name), rules: r, caller: c}
	switch t := p.Tool; {
	case t == nil:
		p.withheld = method == service.CallTool && name != "" && r.lock != nil
	case method != service.CallTool:
		p.withheld = r.facts(svc, catalog, t).withheld
	case r.lock != nil || len(r.Guardrails)+len(t.Guardrails)+len(t.ResultGuardrails) > 0:
		p.toolFacts = *r.facts(svc, catalog, t)
	}
	return p
}

// audience is the same for callers to whom the same rules apply.
func (r *Rules) audience(c service.Caller) string {
	if len(r.personal) == 0 {
		return ""
	}
	bits := make([]byte, (len(r.personal)+7)/8)
	for i, scope := range r.personal {
		if scope.Includes(c) {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	return "/" + string(bits)
}

// Keeps reports whether a result of the tool may be kept, for any caller.
func (r *Rules) Keeps(svc string, t *service.Tool) bool {
	for i := range r.ResultGuardrails {
		if rule := &r.ResultGuardrails[i]; rule.Keep && rule.Covers(svc, t.Names()...) {
			return true
		}
	}
	return !r.DisableBuiltinGuardrails && slices.ContainsFunc(t.ResultGuardrails, func(rule service.ResultGuardrail) bool { return rule.Keep })
}

// TaskSupport is "" for a tool of which nobody says anything. The inventory
// overrules an author, except to allow what a tool forbids.
func (r *Rules) TaskSupport(svc string, t *service.Tool) service.TaskSupport {
	switch marks := &r.inventory.Gateway.Tasks; {
	case t == nil || t.Own || t.Secret || t.Tasks == service.TasksForbidden || marks.Forbidden.Covers(svc, t.Names()...):
		return service.TasksForbidden
	case marks.Required.Covers(svc, t.Names()...):
		return service.TasksRequired
	case marks.Optional.Covers(svc, t.Names()...):
		return service.TasksOptional
	}
	return t.Tasks
}
