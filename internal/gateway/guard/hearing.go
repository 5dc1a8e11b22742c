package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// ambiguous stands for the rule when a request is refused because no rule can read it.
const ambiguous = "ambiguous arguments"

// A hearing is the judging of one request.
type hearing struct {
	*Plan
	decision
	req *service.Request
	now time.Time
	// outlining means that there is no request, so a rule that may apply does.
	outlining bool

	// args are those that the tool gets, or badArgs says why there are none.
	args    json.RawMessage
	badArgs error
	// hosts are those that it acts on, or noHosts says why its filters select none.
	hosts   []string
	noHosts error
	// stored means that args are a task's, which were completed when it was made.
	stored bool
	// complete are args with their defaults, for conditions, or incomplete says
	// why they cannot be had. filled means that one of them has been worked out.
	complete   rawjson.Object
	incomplete error
	filled     bool
	// pinned means that args have been replaced by complete.
	pinned bool
	seen   *condition.Input // what all its conditions see

	// failure is the refusal for the first enforced condition that failed.
	failure  service.Verdict
	watchers []*guardrail.CallRule // the guardrails that only observe
}

func (h *hearing) decide() decision {
	v := h.policy()
	if !v.Stops() {
		h.gather()
		v = h.screen(v)
	}
	v.Args, v.Hosts, v.Observed = h.args, h.hosts, h.Observed
	if v.Reason != "" && h.facts != nil && h.facts.secrets != nil {
		v.Reason = h.facts.scrubber().Text(v.Reason) // a condition's error may quote a value
	}
	h.Verdict = v
	return h.decision
}

// policy is the verdict of the first policy rule that matches, and of the lock.
func (h *hearing) policy() service.Verdict {
	if h.own() || len(h.rules.Policy) == 0 && !h.withheld {
		return service.Verdict{}
	}
	var message string // of the last rule that would have let it through, with other arguments
	rule := decidePolicy(h.rules.Policy, &h.target, func(r *inventory.PolicyRule) bool {
		if !r.Includes(h.caller) {
			return false
		}
		matches := h.matches(&r.Scope, r.Name)
		if matches && r.Observes() {
			h.observe(r.Name(), r.Action)
		}
		if !matches && !r.Observes() && r.Action != inventory.Reject && r.Reads().PerCall() {
			message = cmp.Or(r.Message, message)
		}
		return matches && !r.Observes() || h.failure.Stops()
	})
	if h.failure.Stops() || h.withheld || rule != nil && rule.Action == inventory.Reject {
		// What a caller's list lacks is hidden, unless that is for a fault in a condition.
		if _, err := h.listing(); err == nil || h.withheld {
			if v := h.Visibility(); v.Hidden {
				return v
			}
		}
	}
	switch {
	case h.failure.Stops():
		return h.failure
	case rule == nil:
		return service.Verdict{}
	case rule.Action == inventory.Reject:
		return refused(rule.Name(), service.Forbidden, cmp.Or(rule.Message, message, "The rules do not allow this call ("+rule.Name()+")."))
	}
	return service.Verdict{Rule: rule.Name(), Approvers: rule.Approvers, Preview: rule.Preview}
}

// matches evaluates a rule's condition. If that fails, an enforced rule refuses the call.
func (h *hearing) matches(s *inventory.Scope, name func() string) bool {
	reads := s.Reads()
	switch {
	case s.Condition == nil:
		return true
	case h.caller.Operator, h.outlining && reads.PerCall(), h.gone && reads.Tool:
		return true
	}
	var err error
	if reads.Args {
		err = h.completeArgs(reads.Fields)
	}
	if reads.Hosts {
		err = cmp.Or(err, h.noHosts)
	}
	if err != nil {
		h.fail(s, name(), service.BadArguments, fmt.Sprintf("invalid arguments for %s: %v", h.shownName(), err))
		return false
	}
	if reads.Args && !s.Observes() && h.req.Method == service.CallTool && !h.pinned && !h.stored {
		h.args, h.pinned = h.complete.JSON(), true // what was judged is what runs
	}
	if h.seen == nil {
		h.seen = h.input(h.now)
		h.seen.Hosts = h.hosts
	}
	h.seen.Args = h.complete
	holds, err := s.Condition.Holds(h.seen)
	if err != nil {
		h.fail(s, name(), service.Forbidden, fmt.Sprintf("The call is refused because the condition of a rule (%s) cannot be judged: %v.", name(), err))
	}
	return holds
}

func (h *hearing) fail(s *inventory.Scope, rule string, why service.Refusal, reason string) {
	if s.Observes() {
		h.observe(rule, inventory.Reject)
	} else if !h.failure.Stops() {
		h.failure = refused(rule, why, reason)
	}
}

func (h *hearing) observe(rule, would string) {
	if o := (service.Observation{Rule: rule, Would: would}); !slices.Contains(h.Observed, o) {
		h.Observed = append(h.Observed, o)
	}
}

func (h *hearing) shownName() string {
	if h.facts == nil {
		return h.Names[0]
	}
	return h.facts.shown.Def.Text("name")
}

// gather finds the other rules that apply.
func (h *hearing) gather() {
	if h.facts != nil {
		h.guardrails, h.results = slices.Clip(h.facts.rails), slices.Clip(h.facts.results)
	}
	for _, q := range h.rules.quotas {
		if h.covers(&q.Scope) && h.matches(&q.Scope, q.Name) {
			h.quotas = append(h.quotas, q)
		}
	}
	for i := range h.rules.Guardrails {
		switch g := &h.rules.Guardrails[i]; {
		case h.own() || !h.covers(&g.Scope) || !h.matches(&g.Scope, g.Name):
		case g.Observes():
			h.watchers = append(h.watchers, g.Rule)
		default:
			h.guardrails = append(slices.Grow(h.guardrails, len(h.rules.Guardrails)-i), g.Rule)
		}
	}
	for i := range h.rules.ResultGuardrails {
		h.gatherResultRule(i)
	}
}

// gatherResultRule also takes a rule whose condition has failed.
func (h *hearing) gatherResultRule(i int) {
	switch g := &h.rules.ResultGuardrails[i]; {
	case h.own() || !h.covers(&g.Scope) || !h.matches(&g.Scope, g.Name) && !h.failure.Stops():
	case g.Observes():
		h.observers = append(h.observers, g.Rule)
	default:
		h.results = append(slices.Grow(h.results, len(h.rules.ResultGuardrails)-i), g.Rule)
	}
}

// screen applies the call guardrails to what policy has let through.
func (h *hearing) screen(v service.Verdict) service.Verdict {
	if h.badArgs != nil {
		return refused("the tool's overrides", service.BadArguments, fmt.Sprintf("invalid arguments for %s: %v", h.shownName(), h.badArgs))
	}
	if h.failure.Stops() {
		return h.failure
	}
	if h.noHosts != nil {
		return refused("the filters", service.BadArguments, fmt.Sprintf("invalid arguments for %s: %v", h.shownName(), h.noHosts))
	}
	for _, rule := range h.watchers {
		if h.checkGuardrails([]*guardrail.CallRule{rule}).Stops() {
			h.observe(rule.Name, inventory.Reject)
		}
	}
	if refusal := h.unusable(service.Verdict{}); refusal.Stops() {
		return refusal
	}
	if len(h.guardrails) > 0 || v.Approvers != nil {
		if refusal := h.checkGuardrails(h.guardrails); refusal.Stops() {
			return refusal
		}
	}
	return h.unusable(v)
}

func (h *hearing) checkGuardrails(rules []*guardrail.CallRule) service.Verdict {
	req := h.req
	if len(h.args) > 0 && (len(req.Args) == 0 || &h.args[0] != &req.Args[0]) {
		req = new(*req)
		req.Args = h.args
	}
	var broken, byDefault *guardrail.CallRule
	err := unambiguous(req, h.rules.inventory.Limits.Depth)
	if err == nil {
		broken, err = guardrail.JudgeRequest(rules, req)
	}
	if err == nil && h.facts != nil {
		byDefault, err = h.facts.ownDefaults().Judge(rules, req.Args)
	}
	switch {
	case err != nil:
		return refused(ambiguous, service.BadArguments, fmt.Sprintf("The arguments cannot be judged: %v", err))
	case broken != nil:
		return refused(broken.Name, service.Forbidden, broken.Reason())
	case byDefault != nil:
		return refused(byDefault.Name, service.Forbidden, byDefault.DefaultReason())
	}
	return service.Verdict{}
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

// applyOverrides adds the fixed values and the defaults that the inventory gives.
func (h *hearing) applyOverrides() error {
	if h.facts == nil || len(h.facts.closed)+len(h.facts.defaults) == 0 {
		return nil
	}
	if err := unambiguous(h.req, h.rules.inventory.Limits.Depth); err != nil {
		return err
	}
	args, _ := rawjson.Parse(h.args)
	if err := h.facts.checkClosed(args, h.facts.input()); err != nil {
		return err
	}
	h.args = h.facts.apply(args).JSON()
	return nil
}

// selectHosts applies a call's filters, unless its hosts were settled when it was held.
func (h *hearing) selectHosts() {
	if h.hosts = h.req.Hosts; h.hosts != nil || h.devices == nil {
		return
	}
	var filter hosts.Filter
	if filter, h.noHosts = hosts.ParseFilter(h.args); h.noHosts == nil {
		h.hosts, h.noHosts = filter.Select(h.devices.Hosts)
	}
}

// completeArgs readies the arguments for a condition that names some fields.
func (h *hearing) completeArgs(fields []string) error {
	if !h.filled {
		h.complete, h.incomplete = h.fill()
		h.filled = true
	}
	if h.incomplete != nil {
		return h.incomplete
	}
	var declared schema.Outline
	if h.facts != nil && !h.gone {
		declared = h.facts.ownInput()
		if err := checkTwins(h.facts.twins(), fields, h.complete); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(fields, func(field string) bool { return !declared.Declares(field) }) {
		return nil
	}
	return respelledMembers(h.complete, declared, fields)
}

// fill holds a tool's arguments to its schema, and adds their defaults.
func (h *hearing) fill() (rawjson.Object, error) {
	switch h.req.Method {
	case service.ReadResource, service.Subscribe:
		return rawjson.Object{{Name: "uri", Value: rawjson.Quote(h.req.Name)}}, nil
	case service.Complete:
		return nil, nil
	}
	if h.badArgs != nil {
		return nil, h.badArgs
	}
	var args rawjson.Object
	if !rawjson.IsNull(h.args) {
		var err error
		if args, err = rawjson.Parse(h.args); err != nil {
			return nil, err
		}
	}
	switch {
	case h.stored:
		return args, nil
	case h.facts == nil:
		return args, unambiguous(h.req, h.rules.inventory.Limits.Depth)
	}
	input, err := h.facts.validator()
	if err != nil {
		return nil, fmt.Errorf("a rule reads them, and they cannot be checked: %w", err)
	}
	if err := h.facts.validate(input, h.req.Args); err != nil {
		return nil, err
	}
	if err := respelledMembers(args, h.facts.ownInput(), nil); err != nil {
		return nil, err
	}
	return h.facts.ownInput().FillMembers(args), nil
}
