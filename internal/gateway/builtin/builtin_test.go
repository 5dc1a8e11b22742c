package builtin_test

import (
	"context"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// gateway shows the vault to operators alone.
type gateway struct{ builtin.Gateway }

func (gateway) Tools(_ publish.Scope, c service.Caller) []service.Published {
	publish := func(svc, task string) service.Published {
		name := "service_" + svc + "__task_" + task
		return service.Published{Name: name, Service: svc, OwnName: task, Aliases: []string{task}, Def: rawjson.Object{{Name: "name", Value: rawjson.Quote(name)}}}
	}
	tools := []service.Published{publish("nornir", "cli"), publish("nornir", "cfg")}
	tools[0].Guardrails = []service.Guardrail{{Field: "f", Type: "equals", Match: []string{"x"}}}
	tools[0].ResultGuardrails = []service.ResultGuardrail{{Type: "limit", Limit: 9}}
	if c.Operator {
		tools = append(tools, publish("vault", "cli"))
	}
	return tools
}

func (gateway) Uses(publish.Scope, string) bool                           { return true }
func (gateway) Prompts(publish.Scope, service.Caller) []service.Published { return nil }
func (gateway) Sees(_ service.Caller, name string) bool                   { return name != "vault" }

type down struct{ service.Offer }

func (*down) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return service.Failure("down"), nil
}

func TestSpecTasks(t *testing.T) {
	services, broken := new(service.Set), new(down)
	broken.Publish(&service.Catalog{State: service.Down, Error: "exit status 3"})
	services.Put("files", broken)
	services.Put("vault", broken)
	inv := inventory.Default()
	inv.Broker.Token = "sesame"
	svc := builtin.New(builtin.Config{
		Gateway: gateway{}, Services: services, Inventory: func() *inventory.Inventory { return inv },
		Fault:   func(_ service.Caller, _, failure string, _ *service.Catalog) (string, string) { return failure, "" },
		Workers: func(string) []string { return []string{"w"} }, Discover: func(context.Context) error { return nil },
	})
	for _, c := range []struct {
		operator         bool
		task, args, want string
	}{
		{true, "get_tools", `{"brief":true}`, `["service_nornir__task_cli","service_nornir__task_cfg","service_vault__task_cli"]`},
		{true, "get_tools", `{"brief":true,"service":"nornir"}`, `["service_nornir__task_cli","service_nornir__task_cfg"]`},
		{true, "get_tools", `{"brief":true,"name":"*cli"}`, `["service_nornir__task_cli","service_vault__task_cli"]`},
		{false, "get_tools", `{"brief":true,"name":"*cli"}`, `["service_nornir__task_cli"]`},
		{true, "get_tools", `{"brief":true,"name":"cli"}`, `["service_nornir__task_cli","service_vault__task_cli"]`},
		{true, "get_tools", `{"brief":true,"name":"cl"}`, `[]`},
		{true, "get_tools", `{"service":"norn*"}`, `{}`},
		{false, "get_tools", `{}`, `{"service_nornir__task_cli":{"name":"service_nornir__task_cli",` +
			`"guardrails":[{"field":"f","type":"equals","match":["x"]}],"result_guardrails":[{"type":"limit","limit":9}]},` +
			`"service_nornir__task_cfg":{"name":"service_nornir__task_cfg"}}`},
		{true, "get_tools", `{"brief":"yes"}`, `invalid arguments for get_tools`},
		{true, "get_prompts", `{"brief":true}`, `[]`},
		{false, "get_status", `{}`, `"services":{"files":{"state":"down","kind":"","tools":0,"workers":["w"],"error":"exit status 3"}}}`},
		{true, "get_status", `{}`, `"vault":{"state":"down"`},
		{true, "get_inventory", `{}`, `"token":"***"`},
		{false, "get_inventory", `{}`, `unknown tool`},
		{true, "discover", `{"service":"vault"}`, `{"vault":["service_vault__task_cli"]}`},
	} {
		reply, err := svc.Handle(t.Context(), &service.Request{Method: service.CallTool, Name: c.task, Args: []byte(c.args), Caller: service.Caller{Operator: c.operator}})
		if err != nil {
			reply = service.Text(err.Error())
		}
		if !strings.Contains(reply.Text(), c.want) {
			t.Errorf("%s %s gave %s", c.task, c.args, reply.Text())
		}
	}
	const hints = `{"title":"Get MCP Tools","readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":false}`
	if got := svc.Catalog().Tool("get_tools").Def.Get("annotations"); string(got) != hints {
		t.Errorf("the annotations are %s", got)
	}
}
