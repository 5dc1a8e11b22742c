package tool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/tool"
)

func TestOptionsShapeTheDefinition(t *testing.T) {
	const output = `{"type":"object","required":["n"]}`
	count := tool.Func(func(context.Context, none) (any, error) { return map[string]int{"n": 1}, nil }, "Counts.",
		tool.Name("count"), tool.Title("Count"), tool.OutputSchema(json.RawMessage(" "+output)), nil,
		tool.Not(tool.ReadOnly()), tool.Destructive(), tool.Not(tool.Not(tool.Idempotent())), tool.Not(tool.OpenWorld()))
	definitions, err := managing(t, count).ListTools(tool.MCP)
	want := `[{"name":"count","title":"Count","description":"Counts.","inputSchema":{"type":"object","properties":{},"additionalProperties":false},` +
		`"outputSchema":` + output + `,"annotations":{"title":"Count","readOnlyHint":false,"destructiveHint":true,"idempotentHint":true,"openWorldHint":false}}]`
	if got := fmt.Sprintf("%s", definitions); err != nil || got != want || string(count.OutputSchema()) != output {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOptionsThatCannotHold(t *testing.T) {
	text := func(context.Context, none) (string, error) { return "", nil }
	for want, fn := range map[string]*tool.Tool{
		"is never structured":                 tool.Func(text, "", tool.Name("t"), tool.OutputSchema(json.RawMessage(`{"type":"object"}`))),
		"output schema is not a JSON object":  taking[none](tool.OutputSchema(json.RawMessage(`"object"`))),
		`optional or required, not "perhaps"`: taking[none](tool.TasksForbidden, tool.TasksRequired, tool.TaskSupport("perhaps")),
		"two prompts are named p":             taking[none](tool.Prompt{Name: "p"}, tool.Prompt{Name: "p"}),
	} {
		if err := tool.NewManager().Add(fn); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
