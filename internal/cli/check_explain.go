package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// An explanation is the JSON of toolfab check SERVICE TASK.
type explanation struct {
	Verdict          string                `json:"verdict"`
	Hidden           bool                  `json:"hidden,omitempty"`
	Rule             string                `json:"rule,omitempty"`
	Reason           string                `json:"reason,omitempty"`
	Approvers        []string              `json:"approvers,omitempty"`
	Arguments        json.RawMessage       `json:"arguments,omitempty"`
	Guardrails       []string              `json:"guardrails,omitempty"`
	RateLimits       []string              `json:"rate_limits,omitempty"`
	ResultGuardrails []string              `json:"result_guardrails,omitempty"`
	Observed         []service.Observation `json:"observed,omitempty"`
}

// explain prints what the guards would do with SERVICE TASK ARGUMENTS….
func (c *check) explain(words []string) error {
	req, err := c.requestFor(words)
	if err != nil {
		return err
	}
	plan := c.plan(req)
	var e guard.Explanation
	if e.Verdict, err = c.outsideToolset(c.toolset, plan); err != nil {
		return err
	}
	if !e.Stops() {
		e = plan.Explain(req, time.Now())
	}
	out := explanation{Verdict: verdictWord(e.Verdict), Hidden: e.Hidden, Rule: e.Rule, Reason: e.Reason, Observed: e.Observed}
	if !e.Stops() {
		out.Approvers, out.Arguments = e.Approvers, plan.ShownArgs(e.Args)
		out.Guardrails, out.RateLimits, out.ResultGuardrails = e.Guardrails, e.RateLimits, e.ResultGuardrails
	}
	if c.json {
		return cmp.Or(c.printJSON(out), failedIf(e.Stops()))
	}
	rows := [][]string{{"caller:", c.describeCaller()}, {"verdict:", verdictOf(e.Verdict)}, {"decided by:", cmp.Or(e.Rule, "no rule, so it is allowed")}}
	if out.Arguments != nil && !bytes.Equal(out.Arguments, req.Args) {
		rows = append(rows, []string{"runs with:", string(out.Arguments)})
	}
	for _, name := range out.Guardrails {
		rows = append(rows, []string{"passes:", name})
	}
	for _, name := range slices.Concat(out.RateLimits, out.ResultGuardrails) {
		rows = append(rows, []string{"then meets:", name})
	}
	for _, o := range e.Observed {
		rows = append(rows, []string{"observed:", o.Rule + " would " + o.Would})
	}
	return cmp.Or(printTable(c.t.Out, rows), failedIf(e.Stops()))
}

func (c *check) describeCaller() string {
	if c.caller.User == "" && c.inv.Gateway.Auth.Enabled() {
		return "anonymous, which only serve --stdio admits: name one with --user"
	}
	return fmt.Sprintf("%s, in groups [%s]", cmp.Or(c.caller.User, "anonymous"), strings.Join(c.caller.Groups, ","))
}

func verdictOf(v service.Verdict) string {
	switch {
	case v.Hidden:
		return "hidden: it is absent from this caller's lists, and cannot be called"
	case v.Refusal != "":
		return "rejected: " + v.Reason
	case v.Approvers != nil:
		return "held for approval by " + strings.Join(v.Approvers, ", ")
	}
	return "allowed"
}

// requestFor reads a call of a tool, or else of a prompt or a resource.
func (c *check) requestFor(words []string) (*service.Request, error) {
	s := c.services.Get(words[0])
	if s == nil {
		return nil, service.Unknown("service", words[0], c.services.Names())
	}
	catalog := s.Catalog()
	req := &service.Request{Method: service.CallTool, Service: words[0], Name: words[1], Caller: c.caller}
	var input schema.Outline
	switch tool := catalog.Tool(req.Name); {
	case tool != nil && tool.Private:
		return nil, fmt.Errorf("%s is private: no door of the gateway shows it", req.Name)
	case tool != nil:
		input = schema.NewOutline(tool.InputSchema())
	case catalog.Prompt(req.Name) != nil:
		req.Method = service.GetPrompt
	case strings.Contains(req.Name, ":"):
		req.Method = service.ReadResource
	case catalog.State == service.Ready:
		return nil, c.unknownTool(req.Service, req.Name)
	}
	args, err := input.Arguments(nil, words[2:])
	req.Args = args.JSON()
	return req, cmp.Or(err, c.unpack(req))
}

// unknownTool also knows the names that overrides give.
func (c *check) unknownTool(svc, name string) error {
	catalog := c.services.Get(svc).Catalog()
	for _, t := range catalog.Tools {
		if c.rules.Shown(svc, catalog, t).ShownName() == name || t.Original == name {
			return fmt.Errorf("unknown task %q: rules know that tool by its own name, %s", name, t.Name)
		}
	}
	return service.Unknown("task", name, catalog.ToolNames())
}

// A listed is one row of toolfab check --list.
type listed struct {
	Kind       string   `json:"kind"`
	Name       string   `json:"name"`
	Service    string   `json:"service"`
	Tool       string   `json:"task"`
	Approvers  []string `json:"approvers,omitempty"`
	Conditions []string `json:"conditions,omitempty"`
}

// showList prints the lists that a gateway would give the caller.
func (c *check) showList() error {
	scope := publish.Merged
	if c.toolset != "" {
		if _, err := findToolset(c.inv, c.toolset); err != nil {
			return err
		}
		scope = publish.ToolsetScope(c.toolset)
	}
	p, g, closeBoth, err := c.publisher()
	if err != nil {
		return err
	}
	defer closeBoth()
	all, rows := []listed{}, [][]string{{"NAME", "KIND", "SERVICE", "TASK", "NEEDS"}}
	for _, kind := range []publish.Kind{publish.Tools, publish.Prompts, publish.Resources, publish.Templates} {
		for _, e := range p.View(scope, c.caller).Entries(kind) {
			outline := g.Outline(c.caller, kind.Method(), e.Service, e.OwnName)
			all = append(all, listed{kind.Noun(), e.Name, e.Service, e.OwnName, outline.Approvers, outline.Conditions})
			rows = append(rows, []string{e.Name, kind.Noun(), e.Service, e.OwnName, needsOf(outline)})
		}
	}
	if c.json {
		return c.printJSON(all)
	}
	fmt.Fprintln(c.t.Err, "Seen by", oneLine(c.describeCaller()))
	return printTable(c.t.Out, rows)
}

func needsOf(e guard.Explanation) string {
	var needs []string
	if e.Approvers != nil {
		needs = append(needs, "approval by "+strings.Join(e.Approvers, ", "))
	}
	if e.Conditions != nil {
		needs = append(needs, "each call is judged by "+strings.Join(e.Conditions, ", "))
	}
	return strings.Join(needs, "; ")
}

// publisher makes the lists that a gateway would.
func (c *check) publisher() (p *publish.Publisher, g *guard.Guard, closeBoth func(), err error) {
	c.inv.Gateway.Audit.Output = "none"
	if g, err = guard.New(guard.Config{Inventory: c.inv, Services: c.services}); err != nil {
		return nil, nil, nil, err
	}
	settings := c.inv.Gateway
	p = publish.New(publish.Config{
		Services: c.services, Guard: g, MaxTools: c.inv.Limits.Tools,
		Naming: publish.Naming{Style: publish.NamingStyle(settings.Naming), Max: settings.MaxName},
	})
	p.UseToolsets(g.Toolsets(settings.Toolsets))
	return p, g, func() {
		p.Close()
		g.Close()
	}, nil
}

// unpack reads the arguments that are JSON text, as a gateway does before its guards.
func (c *check) unpack(req *service.Request) (err error) {
	catalog := c.services.Get(req.Service).Catalog()
	if t := catalog.Tool(req.Name); t != nil && modelapi.MayHoldJSON(req.Args) {
		req.Args, err = modelapi.Portable(c.rules.Shown(req.Service, catalog, t).InputSchema()).Unpack(req.Args, c.inv.Limits.Depth)
	}
	return err
}
