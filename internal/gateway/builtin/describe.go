package builtin

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	serviceInput = `"service":{"type":"string","default":"all","description":"Filter by service name, or all for every service."}`
	filterInput  = `"brief":{"type":"boolean","default":false,"description":"Return names only."},` + serviceInput +
		`,"name":{"type":"string","default":"*","description":"Filter by a glob pattern on the published or the task's own name."}`
)

// describers are the tools through which the gateway describes itself.
func (s *Service) describers() []schema.Tool {
	inventory := define("get_inventory", "Get Inventory", "Return the gateway's inventory, with secrets masked.", "", s.getInventory)
	inventory.Private = true
	return []schema.Tool{
		define("get_tools", "Get MCP Tools",
			"Retrieve tools from the available services, optionally filtered by service name and tool name pattern.", filterInput, s.getTools),
		define("get_prompts", "Get MCP Prompts",
			"Retrieve prompts from the available services, optionally filtered by service name and prompt name pattern.", filterInput, s.getPrompts),
		define("get_status", "Get Status", "Report each service's state, workers and last error.", "", s.getStatus),
		define("get_version", "Get Version", "Report the versions of Toolfab and of its platform.", "", getVersion),
		inventory,
		define("discover", "Discover Tools", "Ask the workers afresh what they offer, and list the tools of each service.", serviceInput, s.discover),
	}
}

// define makes a tool that changes nothing, and answers with a bare value.
func define(name, title, description, input string, answer func(context.Context, *service.Request, rawjson.Object) (json.RawMessage, error)) schema.Tool {
	tool := service.NewTool(service.Definition{
		Name: name, Description: description,
		InputSchema: json.RawMessage(`{"type":"object","properties":{` + input + `},"additionalProperties":false}`),
		Hints:       service.Hints{Title: title, ReadOnly: new(true), Destructive: new(false), Idempotent: new(true), OpenWorld: new(false)},
	})
	// The answer depends on the gateway that was asked, and a job may run on another.
	tool.Tasks = service.TasksForbidden
	return schema.Tool{Tool: tool, Handle: func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		args, _ := rawjson.Parse(req.Args) // checked against the schema
		value, err := answer(ctx, req, args)
		if err != nil {
			return nil, err
		}
		return service.Structured(value), nil
	}}
}

// described is the toolset that a request came through, or else the whole gateway.
func described(req *service.Request) publish.Scope {
	if scope := publish.Scope(req.Door.Scope); scope.Merges() {
		return scope
	}
	return publish.Merged
}

func (s *Service) getTools(_ context.Context, req *service.Request, args rawjson.Object) (json.RawMessage, error) {
	return describe(s.offered(req), args), nil
}

// offered leaves out the tools that are only for an app's page, since a model
// reads the answer. An operator sees them all.
func (s *Service) offered(req *service.Request) []service.Published {
	return slices.DeleteFunc(s.Gateway.Tools(described(req), req.Caller), func(t service.Published) bool {
		return !req.Caller.Operator && !(&service.Tool{Def: t.Def}).ForModel()
	})
}

func (s *Service) getPrompts(_ context.Context, req *service.Request, args rawjson.Object) (json.RawMessage, error) {
	return describe(s.Gateway.Prompts(described(req), req.Caller), args), nil
}

func wanted(args rawjson.Object, svc string) bool {
	return args.Text("service") == "all" || args.Text("service") == svc
}

// describe lists names if brief, and else maps them to definitions with their rules.
func describe(published []service.Published, args rawjson.Object) json.RawMessage {
	pattern, brief := args.Text("name"), args.True("brief")
	matches := func(name string) bool { return names.Match(pattern, name) }
	var listed []json.RawMessage
	var details rawjson.Object
	for _, p := range published {
		switch {
		case !wanted(args, p.Service) || !matches(p.Name) && !slices.ContainsFunc(p.Aliases, matches):
		case brief:
			listed = append(listed, rawjson.Quote(p.Name))
		default:
			def := p.Def.Without("guardrails", "result_guardrails") // an upstream cannot claim any
			if len(p.Guardrails) > 0 {
				def = def.With("guardrails", rawjson.Marshal(p.Guardrails))
			}
			if len(p.ResultGuardrails) > 0 {
				def = def.With("result_guardrails", rawjson.Marshal(p.ResultGuardrails))
			}
			details = append(details, rawjson.Member{Name: p.Name, Value: def.JSON()})
		}
	}
	if brief {
		return rawjson.Array(listed...)
	}
	return details.JSON()
}

type status struct {
	Tools    int                      `json:"tools_count"`
	Prompts  int                      `json:"prompts_count"`
	Services map[string]serviceStatus `json:"services"`
	// Problems has each failing part of the gateway itself.
	Problems map[string]string `json:"problems,omitempty"`
}

type serviceStatus struct {
	State   service.State `json:"state"`
	Kind    service.Kind  `json:"kind"`
	Tools   int           `json:"tools"`
	Workers []string      `json:"workers"`
	Error   string        `json:"error,omitempty"`
	Stderr  string        `json:"stderr,omitempty"`
}

func (s *Service) getStatus(ctx context.Context, req *service.Request, _ rawjson.Object) (json.RawMessage, error) {
	scope, caller := described(req), req.Caller
	tools := s.Gateway.Tools(scope, caller)
	report := status{len(tools), len(s.Gateway.Prompts(scope, caller)), map[string]serviceStatus{}, s.problems(caller)}
	visible, survey := byService(tools), s.Control.Survey(ctx)
	for _, name := range s.Services.Names() {
		svc := s.Services.Get(name)
		if svc == nil || !s.Gateway.Uses(scope, name) {
			continue
		}
		catalog := svc.Catalog()
		offers := slices.ContainsFunc(catalog.Tools, func(t *service.Tool) bool { return !t.Private })
		if caller.Operator || len(visible[name]) > 0 || (!offers && s.Gateway.Sees(caller, name)) {
			found := survey.Service(name, catalog)
			cause, stderr := s.Fault(caller, name, found.Error, catalog)
			report.Services[name] = serviceStatus{found.State, catalog.Kind, len(visible[name]), s.Workers(name), cause, stderr}
		}
	}
	return rawjson.Marshal(report), nil
}

// problems gives causes only to an operator, since they may name files and hidden services.
func (s *Service) problems(caller service.Caller) map[string]string {
	if s.Health == nil {
		return nil
	}
	problems := map[string]string{}
	for _, check := range s.Health() {
		if check.Err != nil && caller.Operator {
			problems[check.Part] = check.Problem + ": " + check.Err.Error()
		} else if check.Err != nil {
			problems[check.Part] = check.Problem
		}
	}
	return problems
}

func byService(tools []service.Published) map[string][]string {
	names := map[string][]string{}
	for _, t := range tools {
		names[t.Service] = append(names[t.Service], t.Name)
	}
	return names
}

func getVersion(context.Context, *service.Request, rawjson.Object) (json.RawMessage, error) {
	return rawjson.Object{
		{Name: "toolfab", Value: rawjson.Quote(version.String())},
		{Name: "go", Value: rawjson.Quote(strings.TrimPrefix(runtime.Version(), "go"))},
		{Name: "platform", Value: rawjson.Quote(runtime.GOOS + "/" + runtime.GOARCH)},
	}.JSON(), nil
}

func (s *Service) getInventory(context.Context, *service.Request, rawjson.Object) (json.RawMessage, error) {
	return s.Inventory().Masked(), nil
}

func (s *Service) discover(ctx context.Context, req *service.Request, args rawjson.Object) (json.RawMessage, error) {
	if err := s.Discover(ctx); err != nil {
		return nil, err
	}
	tools := slices.DeleteFunc(s.offered(req), func(t service.Published) bool { return !wanted(args, t.Service) })
	return rawjson.Marshal(byService(tools)), nil
}
