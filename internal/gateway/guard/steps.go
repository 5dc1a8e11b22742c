package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// The guard's steps of the chain. Each is a [service.Middleware], and all but
// Find work from the record that Find filled in.

// Find looks up a request's tool and the rules about it, unless that is done.
func (g *Guard) Find(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.Call.Rules == nil {
			g.Resolve(req)
		}
		return next(ctx, req)
	}
}

// Resolve fills in the target of a request's record, and returns its plan. The
// door has already named the service and the tool if that is the gateway's own.
func (g *Guard) Resolve(req *service.Request) *Plan {
	t, rules := &req.Call.Target, g.rules.Load()
	if t.Tool != nil && t.Tool.Own {
		p := &Plan{target: target{Service: req.Service, Names: []string{req.Name}, Tool: t.Tool}, rules: rules, caller: req.Caller}
		t.Catalog, t.Rules, t.Tasks = t.Service.Catalog(), p, rules.TaskSupport(req.Service, t.Tool)
		return p
	}
	t.Service, t.Catalog = g.lookUp(req.Service)
	p := rules.Plan(req.Caller, t.Catalog, req.Method, req.Service, req.Name)
	t.Tool, t.Rules, t.Tasks = p.Tool, p, service.TasksForbidden
	if p.Tool != nil && len(rules.Overrides) > 0 {
		t.Tool = t.Catalog.Tool(p.Tool.Name) // as workers define it
	}
	if req.Method == service.CallTool {
		t.Exact, t.Tasks = rules.lock != nil, rules.TaskSupport(req.Service, p.Tool)
	}
	return p
}

func planOf(req *service.Request) *Plan { return req.Call.Rules.(*Plan) }

// Seal opens the state that a client brings, and seals the one that it is given.
func (g *Guard) Seal(next service.Handler) service.Handler { return g.sealer.wrap(next) }

// Judge stops what policy, the lock or a call guardrail does not allow.
func (g *Guard) Judge(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c, p := req.Call, planOf(req)
		if c.Hosts != nil { // those that its approver was shown
			req = new(*req)
			req.Hosts = c.Hosts
		}
		p.decided = p.decide(req, time.Now())
		c.Verdict, c.Hosts, c.Observed = p.decided.Verdict, p.decided.Hosts, p.decided.Observed
		if c.Verdict.Stops() {
			return stop(req, c.Verdict)
		}
		if !c.Granted { // else the rule that held it is the one that decided
			c.Rule = c.Verdict.Rule
		}
		if req.Method == service.Subscribe {
			return g.subscribe(ctx, req, next)
		}
		if p.facts != nil || c.Hosts != nil { // the arguments may have changed
			req = new(*req)
			req.Args, req.Hosts = c.Verdict.Args, c.Hosts
		}
		return next(ctx, req)
	}
}

func stop(req *service.Request, v service.Verdict) (*service.Reply, error) {
	req.Call.Rule = v.Rule
	if v.Hidden {
		req.Call.Outcome = service.Hidden
		return nil, service.ErrHidden
	}
	req.Call.Outcome = service.Rejected
	return service.Reject(req, v.Refusal, v.Reason)
}

// subscribe judges a subscription again at each change of the rules, as it has
// no end of its own. It ends once they would not have let it start.
func (g *Guard) subscribe(ctx context.Context, req *service.Request, next service.Handler) (*service.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ended atomic.Pointer[service.Verdict]
	catalog, approved := req.Call.Catalog, req.Call.Verdict.Approvers != nil
	judge := func() {
		v := g.rules.Load().Plan(req.Caller, catalog, req.Method, req.Service, req.Name).Judge(req, time.Now())
		if !v.Stops() && v.Approvers != nil && !approved {
			v.Refusal, v.Reason = service.Forbidden, "The subscription now needs approval: subscribe again."
		}
		if v.Stops() {
			ended.Store(&v)
			cancel()
		}
	}
	defer g.Watch(judge)()
	judge() // the rules may have changed before the watch began
	watched := *req
	watched.Sink = func(n service.Notice) {
		if ended.Load() == nil {
			req.Notify(n)
		}
	}
	reply, err := next(ctx, &watched)
	if v := ended.Load(); v != nil {
		return stop(req, *v)
	}
	return reply, err
}

// Limit counts a call against its rate limits, once however many rounds it has.
func (g *Guard) Limit(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c, quotas := req.Call, planOf(req).decided.quotas
		if len(quotas) == 0 || c.Resumed || c.Granted {
			return next(ctx, req)
		}
		now := time.Now()
		quotas = slices.DeleteFunc(quotas, func(q *ratelimit.Quota) bool {
			if q.Observes() {
				if spent, _ := g.meter.Take(req.Caller.User, []*ratelimit.Quota{q}, now); spent != nil {
					c.Observed = append(c.Observed, service.Observation{Rule: q.Name(), Would: "rate_limit"})
				}
			}
			return q.Observes()
		})
		spent, wait := g.meter.Take(req.Caller.User, quotas, now)
		if spent == nil {
			return next(ctx, req)
		}
		c.Outcome, c.Rule = service.Limited, spent.Name()
		return service.Throttle(req, wait, fmt.Sprintf("Over the rate limit of %d calls in %v.", spent.Calls, spent.Per))
	}
}

// FilterResults applies the result guardrails to all that a call sends back.
func (g *Guard) FilterResults(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		p := planOf(req)
		if p.gone && (!p.rules.DisableBuiltinGuardrails || len(p.rules.Overrides) > 0) {
			return nil, notOnOffer(req) // its author's rules went with it, as did its overrides
		}
		if req.Call.Parent != "" { // keeping spares a model's context, which a script's results never enter
			return p.filter(ctx, req, passWhole, next)
		}
		return p.filter(ctx, req, g.config.Keeper, next)
	}
}

// FilterStored is [Guard.FilterResults] for what a job has stored, by the rules
// of this moment. If its tool has gone since, was gives the original name and
// the author's rules that it had then. The request needs its arguments only if
// [Rules.ResultsReadArgs]. Unless keep is set, a result that would be kept only passes.
func (g *Guard) FilterStored(ctx context.Context, req *service.Request, was *service.Tool, keep bool, stored service.Handler) (*service.Reply, error) {
	p, keeper := g.Resolve(req), g.config.Keeper
	if p.gone && !p.rules.DisableBuiltinGuardrails {
		p.facts = new(toolFacts)
		_, p.facts.results, p.facts.fault = AuthorRules(was)
	}
	if p.gone {
		p.Names = was.Names()
	}
	if p.gone && p.rules.fixesSecrets(req.Service, p.Names) {
		return nil, notOnOffer(req)
	}
	p.decided = p.forResults(req, time.Now())
	if !keep {
		keeper = passWhole
	}
	return p.filter(ctx, req, keeper, stored)
}

func passWhole(_ context.Context, _ *service.Request, result *service.Reply, _ int) (*service.Reply, error) {
	return result, nil
}

func notOnOffer(req *service.Request) error {
	return service.Errorf(service.CodeUnavailable, "%s of %s is not on offer now, so nothing of it can be delivered: try again later", req.Name, req.Service)
}

func (p *Plan) filter(ctx context.Context, req *service.Request, keeper guardrail.Keeper, next service.Handler) (*service.Reply, error) {
	rules := p.decided.results
	if p.facts != nil && p.facts.fault != nil {
		return nil, service.Errorf(service.CodeInternal, "nothing is delivered until the tool's author mends %v", p.facts.fault)
	}
	if p.facts != nil && p.facts.scrub != nil {
		rules = slices.Concat([]*guardrail.ResultRule{p.facts.scrub}, rules)
	}
	if len(p.decided.observers) > 0 {
		next = observeResults(p.decided.observers, next)
	}
	if len(rules) > 0 {
		filter := guardrail.Filter{Rules: rules, MaxSize: int(p.rules.inventory.Limits.Result), Keeper: keeper}
		next = filter.Wrap(next)
	}
	reply, err := next(ctx, req)
	return reply.Shortened(), err
}

// observeResults notes what each rule would do to a result or an error.
func observeResults(rules []*guardrail.ResultRule, next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := next(ctx, req)
		var message rawjson.Object
		if err != nil {
			message = message.With("message", rawjson.Quote(err.Error()))
		} else {
			message = reply.Result
		}
		for _, rule := range rules {
			if would := rule.Effect(message); would != "" && message != nil {
				req.Call.Observed = append(req.Call.Observed, service.Observation{Rule: rule.Name, Would: would})
			}
		}
		return reply, err
	}
}

// maxLogged bounds the arguments in one line of the audit log.
const maxLogged = 64 << 10

// loggedArguments hides secrets by their names, and as the replace rules would in a result.
func loggedArguments(req *service.Request) json.RawMessage {
	p := planOf(req)
	switch {
	case !p.rules.inventory.Gateway.Audit.Arguments || p.left:
		return nil
	case rawjson.IsNull(req.Args) && (req.Method == service.CallTool || req.Method == service.GetPrompt):
		return json.RawMessage("{}") // so that a replay can tell none from not recorded
	case len(req.Args) == 0:
		return nil
	case len(req.Args) > maxLogged:
		return rawjson.Quote(fmt.Sprintf("(%d bytes)", len(req.Args)))
	}
	args, err := guardrail.RedactValue(p.redactions(), secret.JSON(req.Args))
	if line := jsontext.Value(args).Clone(); err == nil && (p.Tool == nil || !p.Tool.Secret) && line.Compact() == nil {
		return json.RawMessage(line)
	}
	return rawjson.Quote(secret.Hidden)
}

// loggedError is what the caller was told, less what any other caller's rules
// would hide. It is cut only after that.
func loggedError(req *service.Request, reply *service.Reply, err error) (text string) {
	const part = 1 << 10
	p := planOf(req)
	switch {
	case !p.rules.inventory.Gateway.Audit.Errors:
		return ""
	case err != nil:
		text = service.AsError(err).Message
	case reply != nil && reply.Failed():
		text = reply.Text()
	}
	if text != "" && p.Tool != nil && p.Tool.Secret {
		return secret.Hidden
	}
	if text = secret.Text(p.rules.Redact(req.Service, text)); len(text) > 2*part {
		text = text[:part] + " … " + text[len(text)-part:]
	}
	return strings.ToValidUTF8(text, "")
}
