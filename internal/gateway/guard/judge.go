package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Plan is the rules about one caller and one target. It is the judge: calls,
// lists, toolfab check and replay all ask it, and asking changes nothing.
type Plan struct {
	target
	rules  *Rules
	caller service.Caller
	// facts is nil if it is no tool, or if no rule needs them.
	facts *toolFacts
	// devices is the catalog of a tool that selects hosts, and else nil.
	devices *service.Catalog
	// withheld is by the lock. gone means a tool that no worker has now.
	withheld, gone bool
	// decided is what the chain's Judge step found, for the steps after it.
	decided decision
	// left means a held call whose caller has gone. Its first audit line has the arguments.
	left bool
}

// A decision is a verdict, and the rules that the request goes on to meet.
type decision struct {
	service.Verdict
	guardrails []*guardrail.CallRule
	quotas     []*ratelimit.Quota
	// results are the author's and then the inventory's, and observers only observe.
	results, observers []*guardrail.ResultRule
}

// Judge applies overrides, policy, the lock and the call guardrails.
func (p *Plan) Judge(req *service.Request, now time.Time) service.Verdict {
	return p.decide(req, now).Verdict
}

// JudgeAnswers is Judge for a task's stored request, whose arguments have been
// through the overrides.
func (p *Plan) JudgeAnswers(req *service.Request, now time.Time) service.Verdict {
	h := hearing{Plan: p, req: req, now: now, args: req.Args, stored: true, hosts: req.Hosts}
	return h.decide().Verdict
}

func (p *Plan) decide(req *service.Request, now time.Time) decision {
	h := hearing{Plan: p, req: req, now: now, args: req.Args}
	h.badArgs = h.applyOverrides()
	h.selectHosts()
	return h.decide()
}

// Visibility is the verdict of policy and the lock for a list. Something is
// listed if some call of it may be allowed.
func (p *Plan) Visibility() service.Verdict {
	rule, err := p.listing()
	switch {
	case err != nil || rule != nil && rule.Action == inventory.Reject:
		return service.Verdict{Rule: rule.Name(), Hidden: true}
	case p.withheld:
		return service.Verdict{Rule: LockName, Hidden: true}
	case rule != nil:
		return service.Verdict{Rule: rule.Name(), Approvers: rule.Approvers}
	}
	return service.Verdict{}
}

// listing returns the policy rule that decides a list. With an error, it is the
// one whose condition failed.
func (p *Plan) listing() (*inventory.PolicyRule, error) {
	if p.own() {
		return nil, nil
	}
	var failed *inventory.PolicyRule
	var failure error
	rule := decidePolicy(p.rules.Policy, &p.target, func(r *inventory.PolicyRule) bool {
		switch {
		case r.Observes() || !r.Includes(p.caller):
			return false
		case r.Condition == nil:
			return true
		case r.Reads().PerCall():
			return r.Action != inventory.Reject
		}
		holds, err := r.Condition.Holds(p.input(time.Time{}))
		if err != nil {
			failed, failure = r, err
		}
		return holds || err != nil
	})
	return cmp.Or(failed, rule), failure
}

// Allowed is the verdict of policy alone, on what a tool has already given the
// caller. It does not need the tool to be running.
func (p *Plan) Allowed() bool {
	rule, err := p.listing()
	return err == nil && (rule == nil || rule.Action != inventory.Reject)
}

func (p *Plan) own() bool { return p.Tool != nil && p.Tool.Own }

func (p *Plan) input(now time.Time) *condition.Input {
	return &condition.Input{Caller: p.caller, Service: p.Service, Name: p.Names[0], Tool: p.Tool, Now: now}
}

// covers reports whether a rule other than policy is about the caller and the
// target. Such rules only restrict, so a tool that has gone fits any description.
func (p *Plan) covers(s *inventory.Scope) bool {
	return (s.Includes(p.caller) || p.caller.Operator) && p.named(&s.Selector) && (p.gone || s.Describes(p.Tool))
}

// Reads says whether the verdict may depend on a call's arguments, and on its
// caller's claims. Its hosts come from its arguments, unless they are known.
func (p *Plan) Reads(hostsKnown bool) (args, claims bool) {
	args = p.facts != nil && len(p.facts.rails)+len(p.facts.closed) > 0
	for _, s := range p.rules.Scopes() {
		if !s.Observes() && p.covers(s) {
			args, claims = args || s.Reads().Args || s.Reads().Hosts && !hostsKnown, claims || s.Reads().Claims
		}
	}
	return args || slices.ContainsFunc(p.rules.Guardrails, func(g inventory.Guardrail) bool { return !g.Observes() && p.covers(&g.Scope) }), claims
}

// ShownArgs are a verdict's arguments as people may see them: with no fixed secret.
func (p *Plan) ShownArgs(args json.RawMessage) json.RawMessage {
	if p.facts == nil || p.facts.secrets == nil {
		return args
	}
	shown, _ := rawjson.Parse(args)
	for _, name := range p.facts.secrets {
		shown = shown.With(name, rawjson.Quote(secret.Hidden))
	}
	return shown.JSON()
}

// An Explanation says what would happen to a request.
type Explanation struct {
	service.Verdict
	// The names of the other rules that it would meet, in order.
	Guardrails, RateLimits, ResultGuardrails []string
	// Conditions name the policy rules that decide call by call. Only Outline sets it.
	Conditions []string
}

// Explain is [Plan.Judge] with the names of all the rules that apply.
func (p *Plan) Explain(req *service.Request, now time.Time) Explanation {
	return p.decide(req, now).explain()
}

// Outline is [Plan.Explain] for a call whose arguments and time are not known.
// It names each rule that may apply.
func (p *Plan) Outline() Explanation {
	d := p.outline()
	d.Verdict = p.Visibility()
	if refusal := p.unusable(d.Verdict); !d.Hidden && refusal.Stops() {
		d.Verdict = refusal
	}
	e := d.explain()
	for i := range p.rules.Policy {
		switch r := &p.rules.Policy[i]; {
		case r.Observes() || !r.Includes(p.caller) || !p.In(&r.Selector):
		case r.Reads().PerCall():
			e.Conditions = append(e.Conditions, r.Name())
		case p.plain == nil && p.alwaysMatches(r):
			return e // no call reaches the later rules
		}
	}
	return e
}

// alwaysMatches is for a rule whose condition, if any, reads only the user and the tool.
func (p *Plan) alwaysMatches(r *inventory.PolicyRule) bool {
	if r.Condition == nil {
		return true
	}
	holds, err := r.Condition.Holds(p.input(time.Time{}))
	return holds || err != nil
}

// forResults finds the result rules for a stored request. One whose condition
// cannot be judged applies, as the call can no longer be refused.
func (p *Plan) forResults(req *service.Request, now time.Time) decision {
	h := hearing{Plan: p, req: req, now: now, args: req.Args, stored: true, hosts: req.Hosts}
	if p.facts != nil {
		h.results = slices.Clip(p.facts.results)
	}
	for i := range p.rules.ResultGuardrails {
		h.failure = service.Verdict{}
		h.gatherResultRule(i)
	}
	return h.decision
}

// redactions are the result rules that may apply, for what is logged of a call.
func (p *Plan) redactions() []*guardrail.ResultRule {
	var rules []*guardrail.ResultRule
	if p.facts != nil {
		rules = slices.Clip(p.facts.results)
	}
	for i := range p.rules.ResultGuardrails {
		if g := &p.rules.ResultGuardrails[i]; !g.Observes() && p.covers(&g.Scope) {
			rules = append(rules, g.Rule)
		}
	}
	return rules
}

func (p *Plan) outline() decision {
	h := hearing{Plan: p, outlining: true}
	h.gather()
	return h.decision
}

// unusable refuses what no arguments would get through, given the verdict of policy.
func (p *Plan) unusable(v service.Verdict) service.Verdict {
	switch {
	case p.Unclear != nil:
		return refused(ambiguous, service.BadArguments, fmt.Sprintf("The URI cannot be judged: %v", p.Unclear))
	case p.facts != nil && p.facts.fault != nil:
		return refused("the tool's guardrails", service.Forbidden, fmt.Sprintf("The tool cannot be used until its author mends %v", p.facts.fault))
	case v.Approvers != nil && p.caller.User == "":
		return refused(v.Rule, service.Forbidden, "This call needs approval, so its caller must sign in: use a running gateway, or set TOOLFAB_TOKEN for serve --stdio.")
	}
	return v
}

func (d decision) explain() Explanation {
	e := Explanation{Verdict: d.Verdict}
	for _, rule := range d.guardrails {
		e.Guardrails = append(e.Guardrails, rule.Name)
	}
	for _, quota := range d.quotas {
		if !quota.Observes() {
			e.RateLimits = append(e.RateLimits, quota.Name())
		}
	}
	for _, rule := range d.results {
		e.ResultGuardrails = append(e.ResultGuardrails, rule.Name)
	}
	return e
}
