package guard

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// Rules are an inventory's rules and a lock. They never change: a reload makes
// new ones. They are safe for concurrent use.
type Rules struct {
	inventory.Rules
	inventory *inventory.Inventory
	lock      *Lock
	quotas    []*ratelimit.Quota
	personal  []*inventory.Scope // the policy rules by which callers' lists may differ
	// detailed means that some rule needs the facts of each tool.
	detailed bool
	catalogs sync.Map // by service name, a *catalogFacts
}

// NewRules prepares an inventory's rules. The lock may be nil.
func NewRules(inv *inventory.Inventory, lock *Lock) *Rules {
	r := &Rules{Rules: inv.Gateway.Tools, inventory: inv, lock: lock}
	for _, limit := range r.RateLimits {
		r.quotas = append(r.quotas, ratelimit.NewQuota(limit))
	}
	for i := range r.Policy {
		if s := &r.Policy[i].Scope; !s.Observes() && (!s.ForAll() || s.Reads().User && !s.Reads().PerCall()) {
			r.personal = append(r.personal, s)
		}
	}
	r.detailed = lock != nil || len(r.Guardrails)+len(r.Overrides) > 0 ||
		slices.ContainsFunc(r.Scopes(), func(s *inventory.Scope) bool { return s.Reads().Args })
	return r
}

// catalogFacts holds the toolFacts of one catalog, by *service.Tool.
type catalogFacts struct {
	catalog *service.Catalog
	tools   sync.Map
}

// toolFacts are what takes too long to work out at each call. Listing tools calls
// none of the functions.
type toolFacts struct {
	overridden
	withheld bool // by the lock
	// input is of the schema that callers see, and ownInput of the tool's own.
	input, ownInput func() schema.Outline
	twins           func() []twin
	validator       func() (*schema.Schema, error)
	rails           []*guardrail.CallRule
	results         []*guardrail.ResultRule
	scrub           *guardrail.ResultRule // hides its fixed secrets, if it has any
	ownDefaults     func() *guardrail.Defaults
	fault           error // one of the author's rules does not compile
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
	facts := &toolFacts{overridden: override(r.Overrides, svc, t), withheld: !r.lock.Accepts(svc, t)}
	if !r.DisableBuiltinGuardrails {
		facts.rails, facts.results, facts.fault = AuthorRules(t)
	}
	if patterns := facts.scrubber().Patterns(); len(patterns) > 0 && facts.fault == nil {
		facts.scrub, facts.fault = guardrail.CompileResult("a fixed secret", service.ResultGuardrail{Type: "replace", Match: patterns, Replace: secret.Hidden})
	}
	facts.input = sync.OnceValue(func() schema.Outline { return schema.NewOutline(facts.shown.InputSchema()) })
	facts.ownInput = sync.OnceValue(func() schema.Outline { return schema.NewOutline(t.InputSchema()) })
	facts.twins = sync.OnceValue(func() []twin { return twinsOf(facts.ownInput()) })
	facts.validator = sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(facts.shown.InputSchema()) })
	facts.ownDefaults = sync.OnceValue(func() *guardrail.Defaults { return guardrail.DefaultsOf(t.InputSchema()) })
	cache.tools.Store(t, facts)
	return facts
}

// validate holds a caller's arguments to the schema that callers see. A null
// stands for the default of an override.
func (f *toolFacts) validate(input *schema.Schema, args json.RawMessage) error {
	if len(f.defaults) > 0 && rawjson.IsObject(args) {
		members, _ := rawjson.Parse(args)
		args = f.withDefaults(members).JSON()
	}
	return input.Validate(args)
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
	if catalog.Kind == service.Devices && method == service.CallTool && p.Tool != nil {
		p.devices = catalog
	}
	switch t := p.Tool; {
	case t == nil && svc == service.BuiltinName && name == service.RunScript && method == service.CallTool:
		p.Tool = &service.Tool{Name: name, Own: true} // which no catalog has, though a task may name it
	case t == nil:
		p.gone = method == service.CallTool && name != ""
		p.withheld = p.gone && r.lock != nil
	case r.detailed || len(t.Guardrails)+len(t.ResultGuardrails) > 0:
		facts := r.facts(svc, catalog, t)
		p.Tool, p.withheld = facts.shown, facts.withheld
		if method == service.CallTool {
			p.facts = facts
		}
	}
	return p
}

// Shown is a tool as the overrides publish it. Its Name is still its own, and
// the new one is in its definition.
func (r *Rules) Shown(svc string, catalog *service.Catalog, t *service.Tool) *service.Tool {
	if len(r.Overrides) == 0 {
		return t
	}
	return r.facts(svc, catalog, t).shown
}

// audience is the same for callers whose lists are the same.
func (r *Rules) audience(c service.Caller) string {
	key := make([]byte, 0, 64)
	var perTool condition.Reads // what is read by the rules whose answer differs from tool to tool
	for _, s := range r.personal {
		switch reads := s.Reads(); {
		case !s.Includes(c):
			key = append(key, '-')
		case !reads.User || reads.PerCall():
			key = append(key, '+')
		case reads.Tool:
			key = append(key, '+')
			perTool.User, perTool.Name = true, perTool.Name || reads.Name
			perTool.Groups, perTool.Claims = perTool.Groups || reads.Groups, perTool.Claims || reads.Claims
		default:
			holds, err := s.Condition.Holds(&condition.Input{Caller: c})
			key = strconv.AppendBool(strconv.AppendBool(key, holds), err == nil)
		}
	}
	if perTool.User {
		digest := perTool.Digest(c)
		key = append(key, digest[:]...)
	}
	return string(key)
}

// Keeps reports whether a result of the tool may be kept, for any caller.
func (r *Rules) Keeps(svc string, t *service.Tool) bool {
	for i := range r.ResultGuardrails {
		if rule := &r.ResultGuardrails[i]; rule.Keep && !rule.Observes() && rule.Covers(svc, t, t.Names()...) {
			return true
		}
	}
	return !r.DisableBuiltinGuardrails && slices.ContainsFunc(t.ResultGuardrails, func(rule service.ResultGuardrail) bool { return rule.Keep })
}

// TaskSupport is "" for a tool of which nobody says anything. The inventory
// overrules an author, except to allow what a tool forbids.
func (r *Rules) TaskSupport(svc string, t *service.Tool) service.TaskSupport {
	switch marks := &r.inventory.Gateway.Tasks; {
	case t == nil || t.Own && t.Name != service.RunScript || t.Secret || t.Tasks == service.TasksForbidden || marks.Forbidden.Covers(svc, t):
		return service.TasksForbidden
	case t.Own: // a script starts where it was called, whatever it becomes
		return ""
	case marks.Required.Covers(svc, t):
		return service.TasksRequired
	case marks.Optional.Covers(svc, t):
		return service.TasksOptional
	}
	return t.Tasks
}

// ResultsReadArgs reports whether a result guardrail has a condition on arguments.
func (r *Rules) ResultsReadArgs() bool {
	return slices.ContainsFunc(r.ResultGuardrails, func(g inventory.ResultGuardrail) bool { return g.Reads().Args || g.Reads().Hosts })
}

// fixesSecrets reports whether an override gives a tool a secret argument.
func (r *Rules) fixesSecrets(svc string, aliases []string) bool {
	return slices.ContainsFunc(r.Overrides, func(o inventory.Override) bool {
		return o.Selector().Names(svc, aliases...) && slices.ContainsFunc(slices.Collect(maps.Values(o.Args)), func(a inventory.ArgOverride) bool { return a.Secret })
	})
}
