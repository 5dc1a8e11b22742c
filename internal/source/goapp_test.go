package source_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type shop struct{}

func (shop) Name() string         { return "shop" }
func (shop) Instructions() string { return "Count first." }

func (s shop) ListTools() []*tool.Tool {
	return []*tool.Tool{
		tool.Func(s.CountUp, "Counts.", tool.Title("Count"), tool.ReadOnly(), tool.Not(tool.OpenWorld()), tool.Tags("math"),
			tool.Private(), tool.OnAll(), tool.TasksOptional,
			tool.Guardrail{Field: "to", Type: "equals", Match: []string{"13"}},
			tool.ResultGuardrail{Type: "limit", Limit: 10},
			tool.Prompt{Name: "teach", Arguments: []tool.PromptArgument{{Name: "who", Required: true}}, Text: "Teach {{ who }}."}),
		tool.Func(s.Greet, "Asks for a name."),
		tool.Func(s.Refuse, "Fails the request."),
	}
}

func (shop) CountUp(ctx context.Context, in struct {
	To int `json:"to" default:"2"`
}) (numbers []int, _ error) {
	for i := range in.To {
		numbers = append(numbers, i+1)
		tool.Progress(ctx, float64(i+1), float64(in.To), "")
	}
	return numbers, nil
}

func (shop) Greet(ctx context.Context, _ struct{}) (string, error) {
	answer, err := tool.Ask[struct {
		Name string `json:"name"`
	}](ctx, "Who is there?")
	return fmt.Sprintf("%s greets %s", tool.CallerFrom(ctx).User, answer.Name), err
}

func (shop) Refuse(context.Context, struct{}) (string, error) {
	return "", fmt.Errorf("wrapped: %w", &tool.ProtocolError{Code: -32099, Message: "no"})
}

func open(t *testing.T) *source.App {
	t.Helper()
	s, err := source.NewApp(shop{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestCatalog(t *testing.T) {
	c := open(t).Catalog()
	got, _ := json.Marshal(c.Tool("count_up"))
	want := `{"name":"count_up","def":{"name":"count_up","title":"Count","description":"Counts.",` +
		`"inputSchema":{"type":"object","properties":{"to":{"type":"integer","default":2}},"additionalProperties":false},` +
		`"outputSchema":{"type":"array","items":{"type":"integer"}},` +
		`"annotations":{"title":"Count","readOnlyHint":true,"openWorldHint":false}},` +
		`"tags":["math"],"private":true,"on_all":true,"tasks":"optional",` +
		`"guardrails":[{"field":"to","type":"equals","match":["13"]}],"result_guardrails":[{"type":"limit","limit":10}]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if c.Kind != "app" || c.State != service.Ready || c.Instructions != "Count first." || c.Prompts[0].Tool != "count_up" {
		t.Errorf("catalog: %+v", c)
	}
}

func TestCallGivesBareValueAndProgress(t *testing.T) {
	notices := 0
	req := &service.Request{Method: service.CallTool, Name: "count_up", Sink: func(service.Notice) { notices++ }}
	reply, err := open(t).Handle(t.Context(), req)
	if err != nil || string(reply.Value()) != "[1,2]" || notices != 2 {
		t.Errorf("got %v, %v, %d notices", reply, err, notices)
	}
}

func TestQuestionTakesTwoRounds(t *testing.T) {
	s := open(t)
	req := &service.Request{Method: service.CallTool, Name: "greet", Caller: service.Caller{User: "u1"}}
	if reply, _ := s.Handle(t.Context(), req); !reply.Failed() || !strings.Contains(reply.Text(), "elicitation") {
		t.Errorf("a caller that cannot answer got %s", reply.Result.JSON())
	}
	req.Capabilities = json.RawMessage(`{"elicitation":{}}`)
	reply, err := service.Converse(t.Context(), s.Handle, req, func(context.Context, service.Question) (json.RawMessage, error) {
		return json.RawMessage(`{"action":"accept","content":{"name":"u2"}}`), nil
	})
	if err != nil || reply.Text() != "u1 greets u2" {
		t.Errorf("got %v, %v", reply, err)
	}
	// This one stays parked until Close, which the leak check relies on.
	if reply, _ := s.Handle(t.Context(), req); !reply.NeedsInput() {
		t.Error("no question was asked")
	}
}

func TestProtocolErrors(t *testing.T) {
	s := open(t)
	for _, test := range []struct {
		req  service.Request
		code int
		want string
	}{
		{service.Request{Method: service.CallTool, Name: "refuse"}, -32099, "no"},
		{service.Request{Method: service.CallTool, Name: "gret"}, service.CodeInvalidParams, "Did you mean: greet?"},
		{service.Request{Method: service.GetPrompt, Name: "count_up__prompt_teach"}, service.CodeInvalidParams, "needs the argument who"},
	} {
		_, err := s.Handle(t.Context(), &test.req)
		if rpc, ok := errors.AsType[*service.Error](err); !ok || rpc.Code != test.code || !strings.Contains(rpc.Message, test.want) {
			t.Errorf("%s: got %v, want %d %q", test.req.Name, err, test.code, test.want)
		}
	}
}

func TestPromptArgumentsStayText(t *testing.T) {
	req := &service.Request{Method: service.GetPrompt, Name: "count_up__prompt_teach", Args: json.RawMessage(`{"who":"\"{{who}}\""}`)}
	reply, err := open(t).Handle(t.Context(), req)
	want := `{"messages":[{"role":"user","content":{"type":"text","text":"Teach \"{{who}}\"."}}]}`
	if err != nil || string(reply.Result.JSON()) != want {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestBrokenAppIsRefused(t *testing.T) {
	greet := tool.Func(shop{}.Greet, "")
	_, err := source.NewApp(tool.NewApp("my app", greet, greet, nil))
	for _, want := range []string{`"my app" must be`, "two tools are named greet", "tool 3 of 3 is empty"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
