// Package tool turns Go functions into tools for AI agents.
//
// [Func] makes a [Tool] from a function, and an [App] lists the tools that it
// offers. A [Manager] collects them, describes them in the format of a model
// API and runs the model's calls. The same App, unchanged, is an MCP server
// with package server, and a gateway or a worker with toolfab.Main.
package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Tool is a function with its name, description and schemas. Make one with
// [Func]. It never changes, and is safe for concurrent use if its function is.
type Tool struct{ made *parts }

// parts are the inside of a Tool.
type parts struct {
	spec       service.Tool
	prompts    []Prompt
	rails      []*guardrail.CallRule
	redactions []*guardrail.ResultRule
	layers     []Handler // its middleware, the outermost first
	// run checks the arguments, and turns a panic into a tool error. Guarded
	// is run inside the guardrails, for callers with no gateway to apply them.
	run, guarded service.Blocking
	// relay, if set, passes each round of a call to an MCP server as it is.
	relay service.Handler
	// err says why this cannot be a tool.
	err error
}

func (t *Tool) parts() *parts {
	if t == nil || t.made == nil {
		return new(parts)
	}
	return t.made
}

// Name returns the tool's name, which in a [Manager] starts with its app's.
func (t *Tool) Name() string { return t.parts().spec.Name }

// Description returns what a model reads to decide whether to use the tool.
func (t *Tool) Description() string { return t.parts().spec.Description() }

// Tags returns the tool's tags, which in a [Manager] include its app's name.
func (t *Tool) Tags() []string { return slices.Clone(t.parts().spec.Tags) }

// InputSchema returns the JSON Schema of the arguments.
func (t *Tool) InputSchema() json.RawMessage { return slices.Clone(t.parts().spec.InputSchema()) }

// OutputSchema returns the JSON Schema of the structured result, or nil.
func (t *Tool) OutputSchema() json.RawMessage { return slices.Clone(t.parts().spec.OutputSchema()) }

// Is reports whether a hint holds, as in Is(ReadOnly()). Where the tool does
// not say, it answers as MCP assumes: destructive, open-world, and nothing else.
func (t *Tool) Is(h Hint) bool { return h.name != "" && t.parts().spec.Is(h.name) != h.denied }

// Info is what a [Tool] has beside its name, description, tags and schemas.
type Info struct {
	Title string
	// Definition is the whole MCP definition, with the hints that the tool states.
	Definition       json.RawMessage
	Private, OnAll   bool
	Tasks            TaskSupport
	Prompts          []Prompt
	Guardrails       []Guardrail
	ResultGuardrails []ResultGuardrail
	// Err says why the tool cannot be registered or served, or is nil.
	Err error
}

// Info returns a copy of the tool's other settings.
func (t *Tool) Info() Info {
	p := t.parts()
	info := Info{
		Title: cmp.Or(p.spec.Def.Text("title"), p.spec.Def.Object("annotations").Text("title")), Definition: p.spec.Def.JSON(),
		Private: p.spec.Private, OnAll: p.spec.OnAll, Tasks: TaskSupport(p.spec.Tasks), Err: p.err,
	}
	for _, prompt := range p.prompts {
		prompt.Arguments = slices.Clone(prompt.Arguments)
		info.Prompts = append(info.Prompts, prompt)
	}
	for _, g := range p.spec.Guardrails {
		g.Match = slices.Clone(g.Match)
		info.Guardrails = append(info.Guardrails, Guardrail(g))
	}
	for _, g := range p.spec.ResultGuardrails {
		g.Match = slices.Clone(g.Match)
		info.ResultGuardrails = append(info.ResultGuardrails, ResultGuardrail(g))
	}
	return info
}

// With returns a copy of the tool with more options, and all else as it was: its
// hints, guardrails and privacy too. Tags, prompts, guardrails and [Middleware]
// add to those that it has. A mistake is reported as for [Func].
//
// Arguments must fit a new [InputSchema] and then the old one. Repeat the old
// defaults in it, because guardrails know only the new ones.
func (t *Tool) With(options ...Option) *Tool {
	if t == nil || t.made == nil || t.made.err != nil {
		return t
	}
	c := t.made.copy()
	c.take(options)
	if c.def.Name != "" {
		c.err = errors.Join(c.err, service.CheckName(c.def.Name))
	}
	if c.def.InputSchema != nil {
		c.err = errors.Join(c.err, c.narrow())
	}
	return c.finish()
}

// copy starts a config whose lists can grow without touching those of p.
func (p *parts) copy() *config {
	c := &config{parts: *p}
	c.prompts, c.rails, c.redactions = slices.Clip(p.prompts), slices.Clip(p.rails), slices.Clip(p.redactions)
	c.spec.Tags, c.spec.Guardrails, c.spec.ResultGuardrails = slices.Clip(p.spec.Tags), slices.Clip(p.spec.Guardrails), slices.Clip(p.spec.ResultGuardrails)
	return c
}

// narrow puts the check of a new input schema before the tool's own.
func (c *config) narrow() error {
	if root, _ := rawjson.Parse(c.def.InputSchema); root.Text("type") != "object" {
		return errors.New(`the input schema needs "type": "object"`)
	}
	input, err := schema.Compile(c.def.InputSchema)
	run := c.run
	c.relay, c.run = nil, func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
		args, err := input.Complete(req.Args)
		if err != nil {
			return badArguments(req.Name, err), nil
		}
		req = new(*req)
		req.Args = args
		return run(ctx, req, ask)
	}
	return err
}

// finish lays what the options said over the definition, and makes the tool.
func (c *config) finish() *Tool {
	c.spec.Name = cmp.Or(c.def.Name, c.spec.Name)
	c.def.Name = c.spec.Name
	for _, m := range service.NewTool(c.def).Def {
		if m.Name == "annotations" {
			hints := c.spec.Def.Object(m.Name)
			stated, _ := rawjson.Parse(m.Value)
			for _, hint := range stated {
				hints = hints.With(hint.Name, hint.Value)
			}
			m.Value = hints.JSON()
		}
		if m.Name != "inputSchema" || c.def.InputSchema != nil {
			c.spec.Def = c.spec.Def.With(m.Name, m.Value)
		}
	}
	if err := errors.Join(c.err, checkPrompts(c.prompts)); err != nil {
		c.err = fmt.Errorf("%s cannot be a tool: %w", c.spec.Name, err)
	}
	c.guarded, c.layers = c.guard(), append(layersOf(c.middleware), c.layers...)
	return &Tool{new(c.parts)}
}

// inside returns the tool with layers round its own.
func (t *Tool) inside(layers []Handler) *Tool {
	if len(layers) == 0 || t == nil || t.made == nil {
		return t
	}
	wrapped := *t.made
	wrapped.layers = slices.Concat(layers, wrapped.layers)
	return &Tool{&wrapped}
}

func badArguments(tool string, err error) *service.Reply {
	return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", tool, err)
}
