package modelapi_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/modelrules"
)

func TestDefinitions(t *testing.T) {
	const lax = `{"type":"object","properties":{"_n":{"type":"integer","minimum":1}}}`
	const open = `{"type":"object","properties":{"_n":{"anyOf":[{"type":"integer","minimum":1},{"type":"null"}]}},"required":["_n"],"additionalProperties":false}`
	const claude = `{"type":"object","properties":{"_n":{"type":"integer","description":"(minimum: 1)"}},"required":[],"additionalProperties":false}`
	const input = `{"type":"object","properties":{"$n":{"type":"integer","minimum":1}}}`
	tools := []*service.Tool{service.NewTool(service.Definition{Name: "1.x", Description: "D", InputSchema: json.RawMessage(input)})}
	for name, want := range map[string]string{
		"mcp":                     `{"name":"1.x","description":"D","inputSchema":` + input + `}`,
		"openai":                  `{"type":"function","function":{"name":"1_x","description":"D","parameters":` + lax + `}}`,
		"langchain":               `{"type":"function","function":{"name":"1_x","description":"D","parameters":` + lax + `}}`,
		"openai-strict":           `{"type":"function","function":{"name":"1_x","description":"D","parameters":` + open + `,"strict":true}}`,
		"openai-responses":        `{"type":"function","name":"1_x","description":"D","parameters":` + lax + `,"strict":false}`,
		"openai-responses-strict": `{"type":"function","name":"1_x","description":"D","parameters":` + open + `,"strict":true}`,
		"anthropic":               `{"name":"1_x","description":"D","input_schema":` + lax + `}`,
		"anthropic-strict":        `{"name":"1_x","description":"D","input_schema":` + claude + `,"strict":true}`,
		"gemini":                  `{"name":"_1_x","description":"D","parametersJsonSchema":` + lax + `}`,
		"bedrock":                 `{"toolSpec":{"name":"1_x","description":"D","inputSchema":{"json":` + lax + `}}}`,
	} {
		if got := named(t, name).Export(tools)[0]; string(got) != want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, want)
		}
	}
}

func TestCallsAndAnswers(t *testing.T) {
	picture := &service.Reply{Result: rawjson.Object{{Name: "content", Value: json.RawMessage(`[{"type":"image","data":"AA==","mimeType":"image/png"}]`)}}}
	for _, test := range []struct{ format, call, picture, failure string }{
		{"openai", `{"id":"1","type":"function","function":{"name":"t","arguments":"{\"a\":1}"}}`,
			`{"role":"tool","tool_call_id":"1","content":"[image (image/png) left out: it cannot be shown here]"}`,
			`{"role":"tool","tool_call_id":"1","content":"Error: no"}`},
		{"openai-responses", `{"type":"function_call","id":"0","call_id":"1","name":"t","arguments":"{\"a\":1}"}`,
			`{"type":"function_call_output","call_id":"1","output":[{"type":"input_image","image_url":"data:image/png;base64,AA=="}]}`,
			`{"type":"function_call_output","call_id":"1","output":"Error: no"}`},
		{"anthropic", `{"type":"tool_use","id":"1","name":"t","input":{"a":1}}`,
			`{"type":"tool_result","tool_use_id":"1","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA=="}}],"is_error":false}`,
			`{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"no"}],"is_error":true}`},
		{"gemini", `{"functionCall":{"name":"t","args":{"a":1}},"thoughtSignature":"x"}`,
			`{"functionResponse":{"name":"t","response":{"output":""},"parts":[{"inlineData":{"mimeType":"image/png","data":"AA=="}}]}}`,
			`{"functionResponse":{"name":"t","response":{"error":"no"}}}`},
		{"gemini-2", `{"functionCall":{"name":"t","args":{"a":1}}}`,
			`{"functionResponse":{"name":"t","response":{"output":"[image (image/png) left out: it cannot be shown here]"}}}`,
			`{"functionResponse":{"name":"t","response":{"error":"no"}}}`},
		{"bedrock", `{"toolUse":{"toolUseId":"1","name":"t","input":{"a":1}}}`,
			`{"toolResult":{"toolUseId":"1","content":[{"image":{"format":"png","source":{"bytes":"AA=="}}}]}}`,
			`{"toolResult":{"toolUseId":"1","content":[{"text":"no"}],"status":"error"}}`},
		{"langchain", `{"type":"tool_call","id":"1","name":"t","args":{"a":1}}`,
			`{"type":"tool","tool_call_id":"1","name":"t","content":"[image (image/png) left out: it cannot be shown here]","status":"success"}`,
			`{"type":"tool","tool_call_id":"1","name":"t","content":"no","status":"error"}`},
	} {
		call, err := named(t, test.format).Read(json.RawMessage(test.call))
		if err != nil || call.Name != "t" || string(call.Args) != `{"a":1}` {
			t.Fatalf("%s: got %+v, %v", test.format, call, err)
		}
		if got := call.Answer(picture); string(got) != test.picture {
			t.Errorf("got  %s\nwant %s", got, test.picture)
		}
		if got := call.Answer(service.Failure("no")); string(got) != test.failure {
			t.Errorf("got  %s\nwant %s", got, test.failure)
		}
		if _, err := named(t, test.format).Read(json.RawMessage(`{"role":"assistant","content":[]}`)); err == nil {
			t.Errorf("%s: a whole message was read as a call", test.format)
		}
	}
}

func TestNamesLastWhileTheSetChanges(t *testing.T) {
	f, dotted, plain := named(t, "openai"), toolWith("a.b", "{}"), toolWith("a_b", "{}")
	if both := f.Convert([]*service.Tool{dotted, plain}, nil); both[1].Name != "a_b" {
		t.Errorf("a legal name became %s", both[1].Name)
	}
	before := f.Convert([]*service.Tool{dotted}, nil)
	if after := f.Convert([]*service.Tool{dotted, plain}, before); after[0].Name != "a_b" || after[1].Name == "a_b" {
		t.Errorf("got %s and %s", after[0].Name, after[1].Name)
	}
}

func TestRootUnionIsExplained(t *testing.T) {
	tool := named(t, "anthropic").Convert([]*service.Tool{toolWith("t", `{"oneOf":[{"required":["id"]},{"required":["first name","city"]}]}`)}, nil)[0]
	if want := "Give one of these sets of arguments: (id) or (first_name, city)."; tool.Description() != want {
		t.Errorf("got %q", tool.Description())
	}
}

func TestStrictGivesWayAtALimit(t *testing.T) {
	many := slices.Repeat([]*service.Tool{toolWith("t", `{"type":"object"}`)}, 30)
	numbers := make([]int, 1001)
	for _, test := range []struct {
		format string
		tools  []*service.Tool
		strict int
	}{
		{"anthropic-strict", many, 20},
		{"openai-strict", many, 30},
		{"openai-strict", []*service.Tool{toolWith("t", `{"type":"object","additionalProperties":true}`)}, 0},
		{"openai-strict", []*service.Tool{toolWith("t", fmt.Sprintf(`{"properties":{"a":{"enum":%s}}}`, rawjson.Marshal(numbers)))}, 0},
		{"openai-strict", []*service.Tool{toolWith("t", strings.Repeat(`{"properties":{"a":`, 30)+"{}"+strings.Repeat("}}", 30))}, 1},
	} {
		if strict, err := modelrules.Check(test.format, named(t, test.format).Export(test.tools)); err != nil || strict != test.strict {
			t.Errorf("%s: %d are strict, want %d; %v", test.format, strict, test.strict, err)
		}
	}
}

func TestSchemasThatMultiplyStayBounded(t *testing.T) {
	var defs []string
	for i := range 40 {
		next := fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1)
		defs = append(defs, fmt.Sprintf(`"d%d":{"allOf":[%s,{"anyOf":[%[2]s,{"properties":{"p%[1]d":%[2]s}}]}]}`, i, next))
	}
	tools := []*service.Tool{toolWith("t", `{"properties":{"a":{"$ref":"#/$defs/d0"}},"$defs":{`+strings.Join(defs, ",")+`}}`)}
	if _, err := modelrules.Check("openai-strict", named(t, "openai-strict").Export(tools)); err != nil {
		t.Error(err)
	}
}

func TestTheRulesRefuse(t *testing.T) {
	for want, parameters := range map[string]string{
		"the root has anyOf":    `{"type":"object","properties":{},"anyOf":[{}]}`,
		"an array has no items": `{"type":"object","properties":{"a":{"type":"array"}}}`,
		`"a b" is illegal`:      `{"type":"object","properties":{"a b":{}}}`,
		"an object is open":     `{"type":"object","properties":{}}`,
		"is recursive":          `{"type":"object","properties":{},"$defs":{"a":{"items":{"$ref":"#/$defs/a"}}}}`,
	} {
		definition := json.RawMessage(`{"name":"t","strict":true,"input_schema":` + parameters + `}`)
		if _, err := modelrules.Check("anthropic-strict", []json.RawMessage{definition}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
