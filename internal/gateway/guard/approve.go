package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// Approve is the step of the chain that answers with a [service.Hold] if a call
// lacks the approval that it needs, and stops one whose approval has lapsed.
func (g *Guard) Approve(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c := req.Call
		switch {
		case c.Granted:
			return g.runApproved(ctx, req, next)
		case c.Verdict.Approvers == nil || c.Preview:
			return next(ctx, req)
		case req.Method == service.Complete: // nobody approves each keystroke
			c.Outcome = service.Rejected
			return &service.Reply{Result: rawjson.Object{{Name: "completion", Value: json.RawMessage(`{"values":[]}`)}}}, nil
		case g.desk == nil:
			return stop(req, refused(c.Verdict.Rule, service.Forbidden, "This call needs approval, which only a running gateway can ask for: call it through toolfab serve."))
		}
		covered, err := g.desk.Covers(ctx, c)
		if err != nil {
			return nil, err
		}
		if covered {
			return next(ctx, req)
		}
		return g.hold(req), nil
	}
}

// hold spares the approvers a call whose arguments do not fit its tool.
func (g *Guard) hold(req *service.Request) *service.Reply {
	p := planOf(req)
	v, settings := req.Call.Verdict, p.rules.inventory.Gateway.Approval
	hold := &service.Hold{Rule: v.Rule, Approvers: v.Approvers, Preview: v.Preview, Expire: settings.Expire, Webhook: settings.Webhook, Wait: settings.Wait, Filled: filledArgs(req), Devices: devicesOf(req)}
	if tool := req.Call.Tool; tool != nil && req.Method == service.CallTool {
		if err := g.inputs.ValidateLoosely(tool, req.Args); err != nil {
			fault := err.Error()
			if p.facts != nil { // it may quote a fixed secret
				fault = p.facts.scrubber().Text(fault)
			}
			return service.Refuse(service.BadArguments, "invalid arguments for %s: %s", req.Name, fault)
		}
	}
	return &service.Reply{Hold: hold}
}

// filledArgs are a tool's arguments as approvers see them, or else nil.
func filledArgs(req *service.Request) json.RawMessage {
	tool := req.Call.Tool
	if tool == nil || req.Method != service.CallTool {
		return nil
	}
	return planOf(req).ShownArgs(schema.NewOutline(tool.InputSchema()).FillLoosely(service.Canonical(req.Args)))
}

// devicesOf says what the names of a call's hosts stand for now.
func devicesOf(req *service.Request) []string {
	if c := req.Call; c.Hosts != nil && c.Catalog != nil {
		return hosts.Identify(c.Catalog.Hosts, c.Hosts)
	}
	return nil
}

// changedSince says what is no longer as the approver was shown it, or is empty.
func changedSince(req *service.Request, shown string) string {
	now := (&service.Hold{Filled: filledArgs(req), Devices: devicesOf(req)}).Shown()
	args, _, _ := strings.Cut(shown, "/")
	switch {
	case now == "" || shown == "" || now == shown:
		return ""
	case strings.HasPrefix(now, args):
		return "one of its hosts has gone, or has another address or platform,"
	}
	return "the defaults or fixed values of its arguments have changed"
}

// runApproved judges the caller, the approver, the defaults and the devices at the moment of running.
func (g *Guard) runApproved(ctx context.Context, req *service.Request, next service.Handler) (*service.Reply, error) {
	c := req.Call
	lapsed := func(format string, args ...any) (*service.Reply, error) {
		why := fmt.Sprintf("The call has not run: approval %s no longer stands, as %s. Make the same call again to ask anew.", c.Approval, fmt.Sprintf(format, args...))
		return stop(req, refused(c.Rule, service.Forbidden, why))
	}
	if now := c.Verdict.Approvers; now != nil && !slices.Equal(now, c.Consent.Approvers) && !inventory.Among(c.Consent.By, now, now) {
		return lapsed("%s is no longer among its approvers", c.Approver)
	}
	if change := changedSince(req, c.Consent.Shown); change != "" {
		return lapsed("%s since it was asked for", change)
	}
	for _, person := range []service.Caller{req.Caller, c.Consent.By} {
		if person.User == "" || g.config.CanSignIn == nil { // an earlier release stored only the approver's name
			continue
		}
		switch can, err := g.config.CanSignIn(ctx, person); {
		case err != nil:
			return nil, service.Errorf(service.CodeUnavailable, "the call has not run: the tokens of %s cannot be checked: %v", person.User, err)
		case !can:
			return lapsed("%s no longer has a token with the same groups, or is disabled", person.User)
		}
	}
	return next(ctx, req)
}

// approversOf is who may decide a held call by the rules of this moment, or
// nil if they would not hold it.
func (g *Guard) approversOf(req *service.Request) []string {
	p := g.Plan(req.Caller, req.Method, req.Service, req.Name)
	if v := p.Judge(req, time.Now()); v.Approvers != nil {
		return v.Approvers
	}
	return p.Visibility().Approvers
}

// recordLeft writes a further audit line for a held call whose caller has left.
func (g *Guard) recordLeft(req *service.Request) {
	g.Resolve(req)
	planOf(req).left = true
	g.recorder.End(context.Background(), req, new(service.Reply), nil)
}
