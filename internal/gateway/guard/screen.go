package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// screen applies policy, the lock, call guardrails, rate limits and approval.
func (g *Guard) screen(next service.Handler) service.Handler {
	// The rules, or the tool, may have changed while a call was held.
	approved := func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		p := g.plan(req.Caller, req.Method, req.Service, req.Name)
		if v := p.judge(req); v.Hidden || v.Refusal != "" {
			return turnAway(service.CallFrom(ctx), req, v)
		}
		return next(ctx, req)
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c, p := service.CallFrom(ctx), g.plan(req.Caller, req.Method, req.Service, req.Name)
		v := p.judge(req)
		if c.Rule = v.Rule; v.Hidden || v.Refusal != "" {
			return turnAway(c, req, v)
		}
		if reply, err := g.spend(c, &p, req); reply != nil || err != nil {
			return reply, err
		}
		switch {
		case v.Approvers == nil:
			return next(ctx, req)
		case req.Method == service.Complete: // nobody approves each keystroke
			c.Outcome = service.Rejected
			return &service.Reply{Result: rawjson.Object{{Name: "completion", Value: json.RawMessage(`{"values":[]}`)}}}, nil
		case g.desk == nil:
			v.Refusal, v.Reason = service.Forbidden, "This call needs approval, which only a running gateway can ask for: call it through toolfab serve."
			return turnAway(c, req, v)
		}
		return g.hold(ctx, req, approval.Terms{Rule: v.Rule, Approvers: v.Approvers, Approval: p.rules.inventory.Gateway.Approval}, approved)
	}
}

// Count is the audit and the rate limits alone. They are all that the gateway's
// own tools need, as those show only what has passed the other guards.
func (g *Guard) Count(next service.Handler) service.Handler {
	return g.recorder.Wrap(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		p := g.plan(req.Caller, req.Method, req.Service, req.Name)
		if reply, err := g.spend(service.CallFrom(ctx), &p, req); reply != nil || err != nil {
			return reply, err
		}
		return next(ctx, req)
	})
}

// spend counts a call against its rate limits. It returns the refusal, if any.
func (g *Guard) spend(c *service.Call, p *plan, req *service.Request) (*service.Reply, error) {
	quotas := p.quotas()
	if len(quotas) == 0 || c.Resumed {
		return nil, nil
	}
	spent, wait := g.meter.Take(req.Caller.User, quotas, time.Now())
	if spent == nil {
		return nil, nil
	}
	c.Outcome, c.Rule = service.Limited, spent.Name()
	return service.Throttle(req, wait, fmt.Sprintf("Over the rate limit of %d calls in %v.", spent.Calls, spent.Per))
}

func turnAway(c *service.Call, req *service.Request, v Verdict) (*service.Reply, error) {
	if c.Rule = v.Rule; v.Hidden {
		c.Outcome = service.Hidden
		return nil, service.ErrHidden
	}
	c.Outcome = service.Rejected
	return service.Reject(req, v.Refusal, v.Reason)
}

// Deliver is the result guardrails alone. To apply them to a stored result,
// wrap a handler that returns it and pass the request that it answers.
func (g *Guard) Deliver(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		p := g.plan(req.Caller, req.Method, req.Service, req.Name)
		if p.Tool == nil && req.Method == service.CallTool && !p.rules.DisableBuiltinGuardrails {
			// Its author's rules went with it.
			return nil, service.Errorf(service.CodeUnavailable, "%s of %s is not on offer now, so nothing of it can be delivered: try again later", req.Name, req.Service)
		}
		if p.rules.lock != nil && req.Method == service.CallTool {
			req = new(*req)
			req.Pinned = true
		}
		return g.deliver(ctx, &p, req, next)
	}
}

func (g *Guard) deliver(ctx context.Context, p *plan, req *service.Request, next service.Handler) (*service.Reply, error) {
	if p.fault != nil {
		return nil, service.Errorf(service.CodeInternal, "nothing is delivered until the tool's author mends %v", p.fault)
	}
	rules := p.resultRules()
	if len(rules) == 0 {
		return next(ctx, req)
	}
	filter := guardrail.Filter{Rules: rules, MaxSize: int(p.rules.inventory.Limits.Result), Keeper: g.config.Keeper}
	return filter.Wrap(next)(ctx, req)
}

// maxLogged bounds the arguments in one line of the audit log.
const maxLogged = 64 << 10

// loggedArguments hides secrets by their names, and as the replace rules would in a result.
func (g *Guard) loggedArguments(req *service.Request) json.RawMessage {
	if !g.rules.Load().inventory.Gateway.Audit.Arguments || len(req.Args) == 0 {
		return nil
	}
	if len(req.Args) > maxLogged {
		return rawjson.Quote(fmt.Sprintf("(%d bytes)", len(req.Args)))
	}
	p := g.plan(req.Caller, req.Method, req.Service, req.Name)
	args, err := guardrail.RedactValue(p.resultRules(), secret.JSON(req.Args))
	if line := jsontext.Value(args).Clone(); err == nil && (p.Tool == nil || !p.Tool.Secret) && line.Compact() == nil {
		return json.RawMessage(line)
	}
	return rawjson.Quote(secret.Hidden)
}
