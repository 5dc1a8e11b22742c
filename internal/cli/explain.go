package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// explain prints what the guards would do with SERVICE TASK ARGUMENTS….
func explain(t term.IO, inv *inventory.Inventory, services service.Directory, caller service.Caller, words []string) error {
	req, err := requestFor(services, words)
	if err != nil {
		return err
	}
	req.Caller = caller
	lock, err := guard.ReadLock(guard.LockPath(inv))
	if err != nil {
		return err
	}
	e := guard.NewRules(inv, lock).Plan(caller, services.Get(req.Service).Catalog(), req.Method, req.Service, req.Name).Explain(req, time.Now())
	rows := [][]string{
		{"caller:", fmt.Sprintf("%s, in groups [%s]", cmp.Or(caller.User, "anonymous"), strings.Join(caller.Groups, ","))},
		{"verdict:", verdictOf(e.Verdict)},
		{"decided by:", cmp.Or(e.Rule, "no rule, so it is allowed")},
	}
	if caller.User == "" && inv.Gateway.Auth.Enabled() {
		rows[0][1] = "anonymous, which only serve --stdio admits: name one with --user"
	}
	if e.Stops() {
		return cmp.Or(printTable(t.Out, rows), term.ErrSilent)
	}
	for _, name := range e.Guardrails {
		rows = append(rows, []string{"passes:", name})
	}
	for _, name := range slices.Concat(e.RateLimits, e.ResultGuardrails) {
		rows = append(rows, []string{"then meets:", name})
	}
	return printTable(t.Out, rows)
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
func requestFor(services service.Directory, words []string) (*service.Request, error) {
	s := services.Get(words[0])
	if s == nil {
		return nil, service.Unknown("service", words[0], services.Names())
	}
	catalog := s.Catalog()
	req := &service.Request{Method: service.CallTool, Service: words[0], Name: words[1]}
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
		return nil, service.Unknown("task", req.Name, catalog.ToolNames())
	}
	args, err := input.Arguments(nil, words[2:])
	req.Args = args.JSON()
	return req, err
}
