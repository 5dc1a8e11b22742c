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
	"github.com/toolfab/toolfab/internal/service"
)

const (
	serviceInput = `"service":{"type":"string","default":"all","description":"Filter by service name, or all for every service."}`
	filterInput  = `"brief":{"type":"boolean","default":false,"description":"Return names only."},` + serviceInput +
		`,"name":{"type":"string","default":"*","description":"Filter by a glob pattern on the published name."}`
)

func (b *builtin) ownTasks() []Task {
	inventory := define("get_inventory", "Get Inventory", "Return the gateway's inventory, with secrets masked.", "", b.getInventory)
	inventory.Tool.Private = true
	return []Task{
		define("get_tools", "Get MCP Tools",
			"Retrieve tools from the available services, optionally filtered by service name and tool name pattern.", filterInput, b.getTools),
		define("get_prompts", "Get MCP Prompts",
			"Retrieve prompts from the available services, optionally filtered by service name and prompt name pattern.", filterInput, b.getPrompts),
		define("get_status", "Get Status", "Report each service's state, workers and last error.", "", b.getStatus),
		define("get_version", "Get Version", "Report the versions of Toolfab and of its platform.", "", getVersion),
		inventory,
		define("discover", "Discover Tools", "Ask the workers afresh what they offer, and list the tools of each service.", serviceInput, b.discover),
	}
}

func (b *builtin) getTools(_ context.Context, caller service.Caller, args rawjson.Object) (json.RawMessage, error) {
	return describe(b.Gateway.Tools(caller), args), nil
}

func (b *builtin) getPrompts(_ context.Context, caller service.Caller, args rawjson.Object) (json.RawMessage, error) {
	return describe(b.Gateway.Prompts(caller), args), nil
}

func wanted(args rawjson.Object, svc string) bool {
	return args.Text("service") == "all" || args.Text("service") == svc
}

// describe lists names if brief, and else maps them to definitions with their rules.
func describe(published []service.Published, args rawjson.Object) json.RawMessage {
	pattern, brief := args.Text("name"), args.True("brief")
	var listed []json.RawMessage
	var details rawjson.Object
	for _, p := range published {
		switch {
		case !wanted(args, p.Service) || !names.Match(pattern, p.Name):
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
}

type serviceStatus struct {
	State   service.State `json:"state"`
	Kind    service.Kind  `json:"kind"`
	Tools   int           `json:"tools"`
	Workers []string      `json:"workers"`
	Error   string        `json:"error,omitempty"`
}

func (b *builtin) getStatus(_ context.Context, caller service.Caller, _ rawjson.Object) (json.RawMessage, error) {
	tools := b.Gateway.Tools(caller)
	report := status{len(tools), len(b.Gateway.Prompts(caller)), map[string]serviceStatus{}}
	visible := byService(tools)
	for _, name := range b.Services.Names() {
		svc := b.Services.Get(name)
		if svc == nil {
			continue
		}
		catalog := svc.Catalog()
		offers := slices.ContainsFunc(catalog.Tools, func(t *service.Tool) bool { return !t.Private })
		if caller.Operator || len(visible[name]) > 0 || (!offers && b.Gateway.Sees(caller, name)) {
			report.Services[name] = serviceStatus{catalog.State, catalog.Kind, len(visible[name]), b.Workers(name), catalog.Error}
		}
	}
	return rawjson.Marshal(report), nil
}

func byService(tools []service.Published) map[string][]string {
	names := map[string][]string{}
	for _, t := range tools {
		names[t.Service] = append(names[t.Service], t.Name)
	}
	return names
}

func getVersion(context.Context, service.Caller, rawjson.Object) (json.RawMessage, error) {
	return rawjson.Object{
		{Name: "toolfab", Value: rawjson.Quote(version.String())},
		{Name: "go", Value: rawjson.Quote(strings.TrimPrefix(runtime.Version(), "go"))},
		{Name: "platform", Value: rawjson.Quote(runtime.GOOS + "/" + runtime.GOARCH)},
	}.JSON(), nil
}

func (b *builtin) getInventory(context.Context, service.Caller, rawjson.Object) (json.RawMessage, error) {
	return b.Inventory().Masked(), nil
}

func (b *builtin) discover(ctx context.Context, caller service.Caller, args rawjson.Object) (json.RawMessage, error) {
	if err := b.Discover(ctx); err != nil {
		return nil, err
	}
	tools := slices.DeleteFunc(b.Gateway.Tools(caller), func(t service.Published) bool { return !wanted(args, t.Service) })
	return rawjson.Marshal(byService(tools)), nil
}
