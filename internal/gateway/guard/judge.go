package guard

import (
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Plan is the rules that cover one caller and one target. It is the judge:
// calls, lists and toolfab check all ask it, and asking changes nothing.
type Plan struct {
	target
	toolFacts
	rules  *Rules
	caller service.Caller
}

// Judge applies policy, the lock and the call guardrails.
func (p *Plan) Judge(req *service.Request) service.Verdict {
	v := p.Visibility()
	switch {
	case v.Hidden || p.own():
		return v
	case p.Unclear != nil:
		return refused("ambiguous arguments", service.BadArguments, fmt.Sprintf("The URI cannot be judged: %v", p.Unclear))
	case p.fault != nil:
		return refused("the tool's guardrails", service.Forbidden, fmt.Sprintf("The tool cannot be used until its author mends %v", p.fault))
	}
	rules := p.callRules()
	if len(rules) == 0 && v.Approvers == nil {
		return v
	}
	var broken, byDefault *guardrail.CallRule
	err := unambiguous(req, p.rules.inventory.Limits.Depth)
	if err == nil {
		broken, err = guardrail.JudgeRequest(rules, req)
	}
	if err == nil && p.defaults != nil {
		byDefault, err = p.defaults().Judge(rules, req.Args)
	}
	switch {
	case err != nil:
		return refused("ambiguous arguments", service.BadArguments, fmt.Sprintf("The arguments cannot be judged: %v", err))
	case broken != nil:
		return refused(broken.Name, service.Forbidden, broken.Reason())
	case byDefault != nil:
		return refused(byDefault.Name, service.Forbidden, byDefault.DefaultReason())
	case v.Approvers != nil && p.caller.User == "":
		v.Refusal, v.Reason = service.Forbidden, "This call needs approval, so its caller must sign in: use a running gateway, or set TOOLFAB_TOKEN for serve --stdio."
	}
	return v
}

func refused(rule string, why service.Refusal, reason string) service.Verdict {
	return service.Verdict{Rule: rule, Refusal: why, Reason: reason}
}

// unambiguous refuses what a guard and a tool might read differently.
func unambiguous(req *service.Request, depth int) error {
	if len(req.Answers) > 0 {
		if err := rawjson.Check(req.Answers.JSON(), depth); err != nil {
			return err
		}
	}
	if len(req.Args) == 0 {
		return nil
	}
	return rawjson.Check(req.Args, depth)
}

// Visibility is the verdict of policy and the lock, which need no arguments.
func (p *Plan) Visibility() service.Verdict {
	if p.own() {
		return service.Verdict{}
	}
	rule := decidePolicy(p.rules.Policy, p.caller, p.target)
	switch {
	case rule != nil && rule.Action == inventory.Reject:
		return service.Verdict{Rule: rule.Name(), Hidden: true}
	case p.withheld:
		return service.Verdict{Rule: "toolfab.lock", Hidden: true}
	case rule != nil:
		return service.Verdict{Rule: rule.Name(), Approvers: rule.Approvers}
	}
	return service.Verdict{}
}

// Allowed is the verdict of policy alone, on what a tool has already given the
// caller. It does not need the tool to be running.
func (p *Plan) Allowed() bool {
	rule := decidePolicy(p.rules.Policy, p.caller, p.target)
	return rule == nil || rule.Action != inventory.Reject
}

func (p *Plan) own() bool { return p.Tool != nil && p.Tool.Own }

func (p *Plan) in(s *inventory.Scope) bool {
	return (s.Includes(p.caller) || p.caller.Operator) && p.In(s)
}

// callRules are the author's, and then the inventory's.
func (p *Plan) callRules() []*guardrail.CallRule {
	rules := slices.Clip(p.rails)
	for i := range p.rules.Guardrails {
		if g := &p.rules.Guardrails[i]; p.in(&g.Scope) {
			rules = append(slices.Grow(rules, len(p.rules.Guardrails)-i), g.Rule)
		}
	}
	return rules
}

// resultRules are the author's, and then the inventory's.
func (p *Plan) resultRules() []*guardrail.ResultRule {
	rules := slices.Clip(p.results)
	for i := range p.rules.ResultGuardrails {
		if g := &p.rules.ResultGuardrails[i]; p.in(&g.Scope) {
			rules = append(slices.Grow(rules, len(p.rules.ResultGuardrails)-i), g.Rule)
		}
	}
	return rules
}

func (p *Plan) quotas() []*ratelimit.Quota {
	return slices.DeleteFunc(slices.Clone(p.rules.quotas), func(q *ratelimit.Quota) bool { return !p.in(&q.Scope) })
}

// An Explanation says what would happen to a request.
type Explanation struct {
	service.Verdict
	// The names of the other rules that it would meet, in order.
	Guardrails, RateLimits, ResultGuardrails []string
}

// Explain is [Plan.Judge] with the names of all the rules that apply.
func (p *Plan) Explain(req *service.Request) Explanation {
	e := Explanation{Verdict: p.Judge(req)}
	for _, rule := range p.callRules() {
		e.Guardrails = append(e.Guardrails, rule.Name)
	}
	for _, quota := range p.quotas() {
		e.RateLimits = append(e.RateLimits, quota.Name())
	}
	for _, rule := range p.resultRules() {
		e.ResultGuardrails = append(e.ResultGuardrails, rule.Name)
	}
	return e
}
