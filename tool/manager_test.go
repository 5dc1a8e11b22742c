package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/tool"
)

type webApp struct{ name string }

type itemArgs struct {
	ItemID string `json:"item_id"`
}

type createArgs struct {
	Name        string `json:"name"`
	Description string `json:"description" default:"none"`
}

func (w webApp) Name() string { return w.name }

func (w webApp) ListTools() []*tool.Tool {
	return []*tool.Tool{
		tool.Func(w.GetItem, "Fetches a specific item by its ID.", tool.ReadOnly()),
		tool.Func(w.CreateItem, "Creates a new item.", tool.Tags("write")),
	}
}

func (webApp) GetItem(_ context.Context, in itemArgs) (itemArgs, error)        { return in, nil }
func (webApp) CreateItem(_ context.Context, in createArgs) (createArgs, error) { return in, nil }
func (webApp) InternalHelperMethod(context.Context, none) (string, error)      { return "hidden", nil }

func names(tools []*tool.Tool) string {
	var all []string
	for _, t := range tools {
		all = append(all, t.Name())
	}
	return strings.Join(all, " ")
}

func withApps(t *testing.T, apps ...tool.App) *tool.Manager {
	t.Helper()
	m := tool.NewManager()
	for _, app := range apps {
		if err := m.RegisterApp(app); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func TestSpecListedToolsArePrefixedAndTagged(t *testing.T) {
	m := withApps(t, webApp{"mywebapp"})
	if got := names(m.Tools()); got != "mywebapp_get_item mywebapp_create_item" {
		t.Errorf("got %s", got)
	}
	create, _ := m.Get("mywebapp_create_item")
	if !slices.Equal(create.Tags(), []string{"write", "mywebapp"}) || create.Description() != "Creates a new item." {
		t.Errorf("got %v, %q", create.Tags(), create.Description())
	}
	if _, err := m.Call(t.Context(), "mywebapp_internal_helper_method", nil); !errors.Is(err, tool.ErrUnknownTool) {
		t.Errorf("an unlisted method: %v", err)
	}
}

func TestSpecRegisterASubset(t *testing.T) {
	for _, test := range []struct {
		filter tool.Filter
		want   string
	}{
		{tool.Filter{Names: []string{"get_item"}}, "a_get_item"},
		{tool.Filter{Names: []string{"A_Create_Item"}}, "a_create_item"},
		{tool.Filter{Tags: []string{"WRITE", "other"}}, "a_create_item"},
		{tool.Filter{Names: []string{"*_item"}, Tags: []string{"a"}}, "a_get_item a_create_item"},
		{tool.Filter{Names: []string{"get_item"}, Tags: []string{"write"}}, ""},
		{tool.Filter{Names: []string{}}, ""},
	} {
		m := tool.NewManager()
		if err := m.RegisterApp(webApp{"a"}, test.filter); err != nil || names(m.Tools()) != test.want {
			t.Errorf("%+v: got %q, %v", test.filter, names(m.Tools()), err)
		}
	}
	err := tool.NewManager().RegisterApp(webApp{"a"}, tool.Filter{Names: []string{"get_itme"}})
	if !errors.Is(err, tool.ErrUnknownTool) || !strings.Contains(err.Error(), "Did you mean: get_item") {
		t.Errorf("got %v", err)
	}
}

func TestSpecListInAFormat(t *testing.T) {
	m := withApps(t, webApp{"mywebapp"}, webApp{"other"})
	want := `[{"type":"function","function":{"name":"other_get_item","description":"Fetches a specific item by its ID.",` +
		`"parameters":{"type":"object","properties":{"item_id":{"type":"string"}},"required":["item_id"],"additionalProperties":false}}}]`
	for _, f := range []tool.Format{tool.OpenAI, tool.LangChain} {
		definitions, err := m.ListTools(f, tool.Filter{Names: []string{"other_get_item"}})
		if got, _ := json.Marshal(definitions); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", f, got, err)
		}
	}
}

func TestEveryFormatHasAConstant(t *testing.T) {
	constants := []tool.Format{
		tool.MCP, tool.OpenAI, tool.OpenAIStrict, tool.OpenAIResponses, tool.OpenAIResponsesStrict,
		tool.Anthropic, tool.AnthropicStrict, tool.Gemini, tool.Gemini2, tool.Bedrock, tool.LangChain,
	}
	if fmt.Sprint(constants) != fmt.Sprint(modelapi.Names()) {
		t.Errorf("got %v, want %v", constants, modelapi.Names())
	}
	if _, err := tool.NewManager().ListTools("open-ai"); err == nil || !strings.Contains(err.Error(), "use one of mcp, openai") {
		t.Errorf("got %v", err)
	}
}

func TestAClashAddsNothing(t *testing.T) {
	m := managing(t, taking[none](tool.Name("a_create_item")))
	if err := m.RegisterApp(webApp{"a"}); err == nil || names(m.Tools()) != "a_create_item" {
		t.Errorf("got %v and %s", err, names(m.Tools()))
	}
	if !m.Remove("a_create_item") || m.Remove("a_create_item") || m.RegisterApp(webApp{"a"}) != nil {
		t.Error("removing did not free the name")
	}
}

func TestPrivateToolsMustBeNamed(t *testing.T) {
	app := tool.NewApp("a", taking[none](tool.Private()))
	m := withApps(t, app)
	if err := m.RegisterApp(app, tool.Filter{Names: []string{"*"}}); err != nil || m.Tools() != nil {
		t.Errorf("got %v and %s", err, names(m.Tools()))
	}
	if err := m.RegisterApp(app, tool.Filter{Names: []string{"t"}}); err != nil || names(m.Tools()) != "a_t" {
		t.Errorf("got %v and %s", err, names(m.Tools()))
	}
}

func TestOnlyIsExact(t *testing.T) {
	m := withApps(t, webApp{"a"}, webApp{"A"})
	if err := m.Add(taking[none](tool.Name("get_item"))); err != nil {
		t.Fatal(err)
	}
	for _, one := range m.Tools() {
		if got := names(m.Tools(tool.Only(one))); got != one.Name() {
			t.Errorf("only %s gave %s", one.Name(), got)
		}
	}
	if _, found := m.Get("A_GET_ITEM"); found || m.Tools(tool.Only()) != nil {
		t.Errorf("got %t and %s", found, names(m.Tools(tool.Only())))
	}
	if err := m.RegisterApp(webApp{"b"}, tool.Only(webApp{}.ListTools()...)); err == nil {
		t.Error("Only filtered an app")
	}
}

func TestGuardrailsHoldWithoutAGateway(t *testing.T) {
	m := managing(t, taking[itemArgs](
		tool.Guardrail{Field: "item_id", Type: "contains", Match: []string{"admin"}, Message: "Not that one."},
		tool.ResultGuardrail{Type: "replace", Match: []string{`(pin )\d+`}, Replace: `\1***`}))
	if got := call(t.Context(), t, m, "t", `{"item_id":"ADMIN"}`); !got.IsError || !strings.Contains(got.Text(), "Not that one.") {
		t.Errorf("got %+v", got)
	}
	const want = `{"item_id":"pin ***"}`
	if got := call(t.Context(), t, m, "t", `{"item_id":"pin 1234"}`); got.Text() != want || string(got.Structured) != want {
		t.Errorf("got %s and %s", got.Text(), got.Structured)
	}
}

func TestRespond(t *testing.T) {
	m := withApps(t, webApp{"a"}, webApp{"b"})
	for _, test := range []struct{ name, args, want string }{
		{"a_create_item", `{"name":"n","description":null}`, `{"name":"n","description":"none"}`},
		{"a_create_item", `{"name":null}`, "Error: invalid arguments for a_create_item: name: must be a string, not null"},
		{"a_create_item", `{"name":`, "Error: invalid arguments for a_create_item: the arguments are not valid JSON"},
		{"b_get_item", `{"item_id":"1"}`, `Error: unknown tool "b_get_item". Did you mean: a_get_item?`},
	} {
		request := fmt.Appendf(nil, `{"id":"1","function":{"name":%q,"arguments":%q}}`, test.name, test.args)
		answer, err := m.Respond(t.Context(), tool.OpenAIStrict, request, tool.Filter{Tags: []string{"a"}})
		var got struct{ Content string }
		if err != nil || json.Unmarshal(answer, &got) != nil || !strings.HasPrefix(got.Content, test.want) {
			t.Errorf("got %s, %v, want %s", answer, err, test.want)
		}
	}
}

func TestLangChainInput(t *testing.T) {
	get := withApps(t, webApp{"a"}).LangChainTools()[0]
	if about := get.Description(); get.Name() != "a_get_item" || !strings.HasPrefix(about, "Fetches a") || !strings.Contains(about, `"required":["item_id"]`) {
		t.Errorf("got %s: %s", get.Name(), about)
	}
	for input, want := range map[string]string{
		`{"item_id":"7"}`: `{"item_id":"7"}`, "7": `{"item_id":"7"}`, `"7"`: `{"item_id":"7"}`,
		"```json\n{\"item_id\":\"7\"}\n```": `{"item_id":"7"}`, "": "Error: invalid arguments for a_get_item: item_id: is required",
	} {
		if got, err := get.Call(t.Context(), input); err != nil || got != want {
			t.Errorf("%q: got %s, %v", input, got, err)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	var m tool.Manager
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			app := fmt.Sprint("app", i)
			errRegister := m.RegisterApp(webApp{app})
			own := tool.Filter{Tags: []string{app}}
			found, errSearch := m.Search("fetch", 0, own)
			definitions, errList := m.ListTools(tool.AnthropicStrict, own)
			answer, errRespond := m.Respond(t.Context(), tool.Anthropic, fmt.Appendf(nil, `{"name":"%s_get_item","input":{"item_id":"1"}}`, app))
			err := errors.Join(errRegister, errSearch, errList, errRespond)
			if err != nil || len(found) != 1 || len(definitions) != 2 || !strings.Contains(string(answer), `"is_error":false`) || !m.Remove(app+"_get_item") {
				t.Errorf("%s: %v, %d, %d, %s", app, err, len(found), len(definitions), answer)
			}
		})
	}
	if wg.Wait(); len(m.Tools()) != 16 {
		t.Errorf("got %s", names(m.Tools()))
	}
}

func TestTheLibraryStaysLight(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../app").Output()
	if err != nil || !strings.Contains(string(out), "toolfab/app") {
		t.Fatalf("got %s, %v", out, err)
	}
	for _, heavy := range []string{"nats", "cobra", "openapi", "internal/gateway"} {
		if strings.Contains(string(out), heavy) {
			t.Errorf("tool or app imports %s", heavy)
		}
	}
}
