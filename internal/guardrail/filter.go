package guardrail

import (
	"cmp"
	"context"
	"maps"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Keeper stores a tool's result that is over a limit with keep: true. It is
// given the result after every redaction, and returns what the caller gets.
type Keeper func(ctx context.Context, req *service.Request, result *service.Reply, limit int) (*service.Reply, error)

// A Filter is the rules for one request.
type Filter struct {
	Rules []*ResultRule
	// MaxSize bounds what replacements may make of a result. Zero is no bound.
	MaxSize int
	// Keeper may be nil, and then every limit withholds.
	Keeper Keeper
}

// Wrap is a [service.Middleware]. If a rule fails, nothing is delivered.
func (f *Filter) Wrap(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		inner := req
		if req.Sink != nil {
			inner = new(*req)
			inner.Sink = func(n service.Notice) {
				if v, err := f.apply(n.Params); err == nil && v.withheld == nil && v.keep == nil {
					req.Sink(service.Notice{Method: n.Method, Params: v.message})
				}
			}
		}
		switch reply, err := next(ctx, inner); {
		case err != nil:
			return nil, f.failure(req, err)
		case reply.NeedsInput():
			return f.questions(req, reply)
		default:
			return f.result(ctx, req, reply)
		}
	}
}

// judge is apply that notes the outcome in the call's record.
func (f *Filter) judge(req *service.Request, message rawjson.Object, canKeep bool) (verdict, error) {
	v, err := f.apply(message)
	c := cmp.Or(req.Call, new(service.Call)) // a Go program that guards its own tools has no record
	c.Redacted = append(c.Redacted, v.redacted...)
	if err != nil {
		c.Outcome = service.Withheld
		return v, service.Errorf(service.CodeInternal, "the call ran, but its result is withheld because a result guardrail failed: %v", err)
	}
	if v.withheld == nil && !canKeep {
		v.withheld = v.keep
	}
	if v.withheld != nil {
		c.Outcome, c.Rule = service.Withheld, v.withheld.Name
	}
	return v, nil
}

func (f *Filter) result(ctx context.Context, req *service.Request, reply *service.Reply) (*service.Reply, error) {
	v, err := f.judge(req, reply.Result, f.Keeper != nil && req.Method == service.CallTool)
	switch {
	case err != nil:
		return nil, err
	case v.withheld != nil:
		return service.Reject(req, "", v.withheld.reason())
	case len(v.redacted) > 0:
		reply = new(*reply)
		reply.Result = v.message
	}
	if v.keep != nil {
		return f.Keeper(ctx, req, reply, v.keep.Limit)
	}
	return reply, nil
}

func (f *Filter) questions(req *service.Request, reply *service.Reply) (*service.Reply, error) {
	out := *reply
	out.Questions = maps.Clone(reply.Questions)
	for key, q := range reply.Questions {
		if rawjson.IsNull(q.Params) {
			continue
		}
		params, err := rawjson.Parse(q.Params)
		if err != nil {
			return nil, service.Errorf(service.CodeInternal, "%s asked a question that result guardrails cannot read", req.Name)
		}
		v, err := f.judge(req, params, false)
		if err != nil {
			return nil, err
		}
		if v.withheld != nil {
			return service.Reject(req, "", v.withheld.reason())
		}
		out.Questions[key] = service.Question{Method: q.Method, Params: v.message.JSON()}
	}
	return &out, nil
}

func (f *Filter) failure(req *service.Request, cause error) error {
	e := service.AsError(cause)
	message := rawjson.Object{{Name: "message", Value: rawjson.Quote(e.Message)}}
	if len(e.Data) > 0 {
		message = message.With("data", e.Data)
	}
	switch v, err := f.judge(req, message, false); {
	case err != nil:
		return err
	case v.withheld != nil:
		return &service.Error{Code: e.Code, Message: v.withheld.reason()}
	case len(v.redacted) > 0:
		return &service.Error{Code: e.Code, Message: v.message.Text("message"), Data: v.message.Get("data")}
	}
	return cause
}
