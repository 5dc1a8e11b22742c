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

// A ruleset is an inventory's rules and a lock. It is replaced whole.
type ruleset struct {
	inventory.Rules
	inventory *inventory.Inventory
	lock      *Lock
	quotas    []*ratelimit.Quota
	personal  []*inventory.Scope // the scopes that name users or groups
	services  sync.Map           // by name, a *toolCache
}

func newRuleset(inv *inventory.Inventory, locked *Lock) *ruleset {
	s := &ruleset{Rules: inv.Gateway.Tools, inventory: inv, lock: locked}
	for _, limit := range s.RateLimits {
		s.quotas = append(s.quotas, ratelimit.NewQuota(limit))
	}
	s.personal = slices.DeleteFunc(s.Scopes(), (*inventory.Scope).ForAll)
	return s
}

// A toolCache holds what is known of the tools of one catalog.
type toolCache struct {
	catalog *service.Catalog
	tools   sync.Map // by *service.Tool, a *toolFacts
}

// toolFacts are what takes too long to work out at each call.
type toolFacts struct {
	withheld bool
	rails    []*guardrail.CallRule
	results  []*guardrail.ResultRule
	defaults func() *guardrail.Defaults // listing tools needs none
	fault    error                      // one of the author's rules does not compile
}

// A plan is a request's target, with what is known of it.
type plan struct {
	target
	toolFacts
	rules  *ruleset
	caller service.Caller
}

func (g *Guard) plan(c service.Caller, method service.Method, svc, name string) plan {
	p := plan{rules: g.rules.Load(), caller: c}
	var catalog *service.Catalog
	if s := g.config.Services.Get(svc); s != nil {
		catalog = s.Catalog()
	} else {
		catalog = new(service.Catalog)
	}
	p.target = locate(catalog, method, svc, name)
	switch t := p.Tool; {
	case t == nil:
		p.withheld = method == service.CallTool && name != "" && p.rules.lock != nil
	case method != service.CallTool:
		p.withheld = p.rules.facts(svc, catalog, t).withheld
	case p.rules.lock != nil || len(p.rules.Guardrails)+len(t.Guardrails)+len(t.ResultGuardrails) > 0:
		p.toolFacts = *p.rules.facts(svc, catalog, t)
	}
	return p
}

func (s *ruleset) facts(svc string, catalog *service.Catalog, t *service.Tool) *toolFacts {
	stored, _ := s.services.Load(svc)
	cache, _ := stored.(*toolCache)
	if cache == nil || cache.catalog != catalog {
		cache = &toolCache{catalog: catalog}
		s.services.Store(svc, cache)
	}
	if facts, ok := cache.tools.Load(t); ok {
		return facts.(*toolFacts)
	}
	facts := &toolFacts{withheld: !s.lock.Accepts(svc, t)}
	if !s.DisableBuiltinGuardrails {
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

func (p *plan) in(s *inventory.Scope) bool {
	return (s.Includes(p.caller) || p.caller.Operator) && p.In(s)
}

func (p *plan) callRules() []*guardrail.CallRule {
	rules := slices.Clip(p.rails)
	for i := range p.rules.Guardrails {
		if g := &p.rules.Guardrails[i]; p.in(&g.Scope) {
			rules = append(slices.Grow(rules, len(p.rules.Guardrails)-i), g.Rule)
		}
	}
	return rules
}

func (p *plan) resultRules() []*guardrail.ResultRule {
	rules := slices.Clip(p.results)
	for i := range p.rules.ResultGuardrails {
		if g := &p.rules.ResultGuardrails[i]; p.in(&g.Scope) {
			rules = append(slices.Grow(rules, len(p.rules.ResultGuardrails)-i), g.Rule)
		}
	}
	return rules
}

func (p *plan) quotas() []*ratelimit.Quota {
	return slices.DeleteFunc(slices.Clone(p.rules.quotas), func(q *ratelimit.Quota) bool { return !p.in(&q.Scope) })
}
