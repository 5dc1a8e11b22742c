package guardrail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// The types of rule.
const (
	typeLimit    = "limit"
	typeReplace  = "replace"
	typeWithhold = "regex"
)

// A ResultRule is a compiled result guardrail.
type ResultRule struct {
	service.ResultGuardrail
	// Name says where the rule was written.
	Name string

	replacers []*Replacer
}

// CompileResult checks a result guardrail and makes it ready for use.
func CompileResult(name string, g service.ResultGuardrail) (*ResultRule, error) {
	switch {
	case g.Type != typeLimit && g.Type != typeReplace && g.Type != typeWithhold:
		return nil, fmt.Errorf("the type %q is not one of limit, replace, regex", g.Type)
	case g.Type == typeLimit && (g.Limit <= 0 || len(g.Match) > 0):
		return nil, errors.New("a limit rule takes a limit in bytes, and no match")
	case g.Type != typeLimit && (len(g.Match) == 0 || g.Limit != 0 || g.Keep):
		return nil, fmt.Errorf("a %s rule takes a match, and neither limit nor keep", g.Type)
	case g.Type != typeReplace && g.Replace != "":
		return nil, fmt.Errorf("a %s rule withholds the result: use type: replace to rewrite it", g.Type)
	}
	r := &ResultRule{ResultGuardrail: g, Name: name}
	for _, match := range g.Match {
		p, err := compilePattern(match)
		if err != nil {
			return nil, err
		}
		replacer, err := p.Replacer(g.Replace)
		if err != nil {
			return nil, err
		}
		r.replacers = append(r.replacers, replacer)
	}
	return r, nil
}

// reason is what a caller gets in place of a result.
func (r *ResultRule) reason() string {
	if r.Type == typeLimit {
		return cmp.Or(r.Message, fmt.Sprintf("The call ran, but its result is over the limit of %d bytes. Ask for less.", r.Limit))
	}
	return cmp.Or(r.Message, "The call ran, but a guardrail withheld its result.")
}
