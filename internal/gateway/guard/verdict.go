package guard

import (
	"fmt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Verdict is what the rules make of a request, before rate limits and approval.
type Verdict struct {
	// Rule is the rule that decided, or "" if none matched.
	Rule string
	// Hidden means that the caller may not know of what it named.
	Hidden bool
	// Refusal is set if the request is rejected, and Reason tells the caller why.
	Refusal service.Refusal
	Reason  string
	// Approvers are set if it needs approval.
	Approvers []string
}

func (p *plan) visibility() Verdict {
	rule := decidePolicy(p.rules.Policy, p.caller, p.target)
	switch {
	case rule != nil && rule.Action == inventory.Reject:
		return Verdict{Rule: rule.Name(), Hidden: true}
	case p.withheld:
		return Verdict{Rule: "toolfab.lock", Hidden: true}
	case rule != nil:
		return Verdict{Rule: rule.Name(), Approvers: rule.Approvers}
	}
	return Verdict{}
}

func (p *plan) judge(req *service.Request) Verdict {
	v := p.visibility()
	if v.Hidden {
		return v
	}
	if p.Unclear != nil {
		return Verdict{Rule: "ambiguous arguments", Refusal: service.BadArguments, Reason: fmt.Sprintf("The URI cannot be judged: %v", p.Unclear)}
	}
	if p.fault != nil {
		return Verdict{Rule: "the tool's guardrails", Refusal: service.Forbidden, Reason: fmt.Sprintf("The tool cannot be used until its author mends %v", p.fault)}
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
		return Verdict{Rule: "ambiguous arguments", Refusal: service.BadArguments, Reason: fmt.Sprintf("The arguments cannot be judged: %v", err)}
	case broken != nil:
		return Verdict{Rule: broken.Name, Refusal: service.Forbidden, Reason: broken.Reason()}
	case byDefault != nil:
		return Verdict{Rule: byDefault.Name, Refusal: service.Forbidden, Reason: byDefault.DefaultReason()}
	case v.Approvers != nil && p.caller.User == "":
		v.Refusal, v.Reason = service.Forbidden, "This call needs approval, so its caller must sign in: use a running gateway, or set TOOLFAB_TOKEN for serve --stdio."
	}
	return v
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

// An Explanation says what would happen to a request.
type Explanation struct {
	Verdict
	// The names of the other rules that it would meet, in order.
	Guardrails, RateLimits, ResultGuardrails []string
}

// Explain judges a request without running or recording it.
func (g *Guard) Explain(req *service.Request) Explanation {
	p := g.plan(req.Caller, req.Method, req.Service, req.Name)
	return p.explain(req)
}

// Outline is [Guard.Explain] for a request whose arguments are not known. It
// leaves out the lock, which may have changed since the request was made.
func (g *Guard) Outline(c service.Caller, method service.Method, svc, name string) Explanation {
	p := g.plan(c, method, svc, name)
	p.defaults, p.withheld = nil, false
	return p.explain(&service.Request{Method: method, Service: svc, Name: name, Caller: c})
}

func (p *plan) explain(req *service.Request) Explanation {
	e := Explanation{Verdict: p.judge(req)}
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
