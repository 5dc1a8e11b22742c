package guard

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Allows reports whether policy still lets a caller have what a tool gave them.
// Unlike [Guard.Sees], it does not need the tool to be running.
func (g *Guard) Allows(c service.Caller, svc, task string) bool {
	p := g.plan(c, service.CallTool, svc, task)
	rule := decidePolicy(p.rules.Policy, c, p.target)
	return rule == nil || rule.Action != inventory.Reject
}

// Keeps reports whether a result of the tool may be kept, for any caller.
func (g *Guard) Keeps(svc string, t *service.Tool) bool {
	rules := g.rules.Load()
	for i := range rules.ResultGuardrails {
		if rule := &rules.ResultGuardrails[i]; rule.Keep && rule.Covers(svc, t.Name) {
			return true
		}
	}
	return !rules.DisableBuiltinGuardrails && slices.ContainsFunc(t.ResultGuardrails, func(r service.ResultGuardrail) bool { return r.Keep })
}

// DeliverLater is [Guard.Deliver] for a stored result. If its tool has gone
// since, the rules that the author had written then still apply.
func (g *Guard) DeliverLater(ctx context.Context, req *service.Request, authors []service.ResultGuardrail, stored service.Handler) (*service.Reply, error) {
	p := g.plan(req.Caller, req.Method, req.Service, req.Name)
	if p.Tool == nil && !p.rules.DisableBuiltinGuardrails {
		_, p.results, p.fault = AuthorRules(&service.Tool{ResultGuardrails: authors})
	}
	return g.deliver(ctx, &p, req, stored)
}

// A Holder answers a call that needs approval, so that its caller need not wait.
// [Guard.Settle] must follow once the approval is no longer pending.
type Holder func(ctx context.Context, req *service.Request, pending *approval.Request) (*service.Reply, error)

type holderKey struct{}

// WithHolder gives a holder to the call that is made with the context.
func WithHolder(ctx context.Context, h Holder) context.Context {
	return context.WithValue(approval.WithoutWaiting(ctx), holderKey{}, h)
}

func (g *Guard) hold(ctx context.Context, req *service.Request, terms approval.Terms, next service.Handler) (*service.Reply, error) {
	reply, err := g.desk.Hold(ctx, req, terms, next)
	if held, ok := errors.AsType[*approval.HeldError](err); ok {
		if holder, ok := ctx.Value(holderKey{}).(Holder); ok {
			service.CallFrom(ctx).Outcome = ""
			return holder(ctx, req, held.Request)
		}
	}
	return reply, err
}

// Settle uses up the approval of a call that a [Holder] took. It returns the
// refusal, or nil if the call may now run. Any number of gateways may settle
// one call, and only the first records it: with its own outcome, if it has one.
func (g *Guard) Settle(ctx context.Context, c service.Call, req *service.Request) (refusal *service.Reply, err error) {
	r, first, err := g.desk.Claim(ctx, c.Approval)
	if err != nil {
		return nil, err
	}
	own := c.Outcome
	c.Rule, c.Approver, c.Outcome = r.Rule, r.DecidedBy, service.Tasked
	// The rules, or the tool, may have changed while the call was held.
	switch v := g.Explain(req).Verdict; {
	case !r.Granted:
		refusal, err = r.Refuse(&c, req)
	case v.Hidden:
		c.Rule, c.Outcome = v.Rule, service.Hidden
		refusal = service.Refuse(service.Forbidden, "The call has not run: the tool is no longer available to you.")
	case v.Refusal != "":
		refusal, err = turnAway(&c, req, v)
	}
	if c.Outcome = cmp.Or(own, c.Outcome); first {
		g.recorder.End(&c, req)
	}
	return refusal, err
}

// Ended records how a call that went on as a task came out.
func (g *Guard) Ended(c *service.Call, req *service.Request) { g.recorder.End(c, req) }
