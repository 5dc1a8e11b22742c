package tool

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// A Guardrail is the [Option] that rejects calls by their arguments. It means
// the same as an entry of gateway.tools.guardrails in an inventory. The gateway
// applies it before those, and a [Manager] applies it too.
type Guardrail struct {
	// Field is a dotted path into the arguments, or * for every value.
	Field string
	// Type is contains, equals or regex.
	Type string
	// Match holds the texts or patterns, of which one is enough.
	Match []string
	// Allow turns the rule round: it rejects what does not match.
	Allow bool
	// Message is what the caller is told, and Description is for operators.
	Message     string
	Description string
}

func (g Guardrail) apply(c *config) {
	g.Match = slices.Clone(g.Match)
	name := fmt.Sprintf("guardrail %d of the tool", len(c.rails)+1)
	rule, err := guardrail.CompileCall(name, service.Guardrail(g))
	if err != nil {
		c.fail("%s: %w", name, err)
	}
	c.rails, c.spec.Guardrails = append(c.rails, rule), append(c.spec.Guardrails, service.Guardrail(g))
}

// A ResultGuardrail is the [Option] that limits, rewrites or withholds results.
// It means the same as an entry of gateway.tools.result_guardrails.
type ResultGuardrail struct {
	// Type is limit, replace (rewrite each match) or regex (withhold on a match).
	Type string
	// Match holds regular expressions, and Replace what a match becomes.
	Match   []string
	Replace string
	// Limit is in bytes. With Keep the gateway stores a larger result, for
	// the caller to read in parts; a Manager withholds it.
	Limit int
	Keep  bool
	// Message is what the caller is told, and Description is for operators.
	Message     string
	Description string
}

func (g ResultGuardrail) apply(c *config) {
	g.Match = slices.Clone(g.Match)
	name := fmt.Sprintf("result guardrail %d of the tool", len(c.redactions)+1)
	rule, err := guardrail.CompileResult(name, service.ResultGuardrail(g))
	if err != nil {
		c.fail("%s: %w", name, err)
	}
	c.redactions, c.spec.ResultGuardrails = append(c.redactions, rule), append(c.spec.ResultGuardrails, service.ResultGuardrail(g))
}

// guard returns the tool's run inside its guardrails.
func (c *config) guard() service.Blocking {
	run, rails, filter := c.run, c.rails, &guardrail.Filter{Rules: c.redactions}
	if rails == nil && filter.Rules == nil {
		return run
	}
	defaults := guardrail.DefaultsOf(c.spec.InputSchema())
	return func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
		var byDefault *guardrail.CallRule
		broken, err := guardrail.JudgeRequest(rails, req)
		if err == nil {
			byDefault, err = defaults.Judge(rails, req.Args)
		}
		switch {
		case err != nil:
			return badArguments(req.Name, err), nil
		case broken != nil:
			return service.Refuse(service.Forbidden, "%s", broken.Reason()), nil
		case byDefault != nil:
			return service.Refuse(service.Forbidden, "%s", byDefault.DefaultReason()), nil
		case filter.Rules == nil:
			return run(ctx, req, ask)
		}
		return filter.Wrap(func(ctx context.Context, req *service.Request) (*service.Reply, error) { return run(ctx, req, ask) })(ctx, req)
	}
}
