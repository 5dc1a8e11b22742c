package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/tool"
)

func around(h func(context.Context, tool.Call, tool.Handler) (*tool.Result, error)) tool.Middleware {
	return func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, c tool.Call) (*tool.Result, error) { return h(ctx, c, next) }
	}
}

type envArgs struct {
	Env string `json:"env"`
}

func TestMiddlewareSeesEveryCallInOrder(t *testing.T) {
	var seen []string
	noting := func(name string) tool.Middleware {
		return around(func(ctx context.Context, c tool.Call, next tool.Handler) (*tool.Result, error) {
			seen = append(seen, name+string(c.Args))
			return next(ctx, c)
		})
	}
	guarded := taking[envArgs](noting("d"), tool.Guardrail{Field: "env", Type: "equals", Match: []string{"prod"}, Message: "No."})
	m := withApps(t, tool.Wrap(tool.Wrap(tool.NewApp("app", guarded), noting("c")), noting("b"), nil))
	m.Use(noting("a"))
	if got := call(t.Context(), t, m, "app_t", `{"env":"prod"}`); !strings.Contains(got.Text(), "No.") {
		t.Errorf("the guardrail is lost: %+v", got)
	}
	answer, err := m.Respond(t.Context(), tool.OpenAIStrict, json.RawMessage(`{"id":"1","function":{"name":"app_t","arguments":"{oops"}}`))
	if err != nil || !strings.Contains(string(answer), "invalid arguments for app_t") {
		t.Errorf("got %s, %v", answer, err)
	}
	if _, err := m.LangChainTools()[0].Call(t.Context(), "x"); err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, args := range []string{`{"env":"prod"}`, "{oops", `{"env":"x"}`} {
		want = append(want, "a"+args, "b"+args, "c"+args, "d"+args)
	}
	if !reflect.DeepEqual(seen, want) {
		t.Errorf("saw %q", seen)
	}
}

func TestWhatMiddlewareReturns(t *testing.T) {
	for want, h := range map[string]func(context.Context, tool.Call, tool.Handler) (*tool.Result, error){
		"t panicked: oops":             func(context.Context, tool.Call, tool.Handler) (*tool.Result, error) { panic("oops") },
		"neither a value nor an error": func(context.Context, tool.Call, tool.Handler) (*tool.Result, error) { return nil, nil },
		"must pass on the tool.Call": func(ctx context.Context, _ tool.Call, next tool.Handler) (*tool.Result, error) {
			return next(ctx, tool.Call{})
		},
		"error: refused": func(context.Context, tool.Call, tool.Handler) (*tool.Result, error) { //nolint:unparam // the table's type
			return nil, &tool.ProtocolError{Code: -32099, Message: "refused"}
		},
		"edited in place": func(ctx context.Context, c tool.Call, next tool.Handler) (*tool.Result, error) {
			result, err := next(ctx, c)
			result.Content[0].Text = "edited in place"
			return result, err
		},
		"No.": func(ctx context.Context, c tool.Call, next tool.Handler) (*tool.Result, error) {
			c.Args = json.RawMessage(`{"env":"prod"}`)
			return next(ctx, c)
		},
	} {
		m := managing(t, taking[envArgs](around(h), tool.Guardrail{Field: "env", Type: "equals", Match: []string{"prod"}, Message: "No."}))
		result, err := m.Call(t.Context(), "t", json.RawMessage(`{"env":"dev"}`))
		got := fmt.Sprint("error: ", err)
		if err == nil {
			got = result.Text()
		}
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACopyKeepsAllElse(t *testing.T) {
	original := taking[envArgs](tool.Title("T"), tool.Tags("a"), tool.ReadOnly(), tool.Private(), tool.OnAll(), tool.TasksRequired,
		tool.Prompt{Name: "p", Text: "x"}, tool.Guardrail{Field: "env", Type: "equals", Match: []string{"prod"}, Message: "No."}, tool.ResultGuardrail{Type: "limit", Limit: 999})
	before := original.Info()
	if same := original.With(); !reflect.DeepEqual(same.Info(), before) {
		t.Errorf("got %+v, want %+v", same.Info(), before)
	}
	changed := original.With(tool.Name("u"), tool.Tags("b"), tool.Not(tool.OpenWorld()), tool.InputSchema(json.RawMessage(`{"type":"object","properties":{"env":{"maxLength":4}}}`)))
	if want := `"annotations":{"title":"T","readOnlyHint":true,"openWorldHint":false}`; !strings.Contains(string(changed.Info().Definition), want) || !changed.Is(tool.Not(tool.OpenWorld())) {
		t.Errorf("got %s", changed.Info().Definition)
	}
	if !reflect.DeepEqual(original.Info(), before) || len(original.Tags()) != 1 || len(changed.Tags()) != 2 {
		t.Errorf("the original is now %+v", original.Info())
	}
	if got := withApps(t, tool.NewApp("app", changed)).Tools(); got != nil {
		t.Errorf("the copy of a private tool was published: %s", names(got))
	}
	m := managing(t, changed)
	for args, want := range map[string]string{`{"env":"prod"}`: "No.", `{"env":"staging"}`: "at most 4", `{"env":1}`: "must be a string", `{"env":"dev"}`: `{"env":"dev"}`} {
		if got := call(t.Context(), t, m, "u", args).Text(); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", args, got)
		}
	}
	if err := m.Add(original.With(tool.Name("a b"))); err == nil {
		t.Error("a bad name was taken")
	}
}

func TestRespondAllRunsSideBySideAndAnswersInOrder(t *testing.T) {
	var together sync.WaitGroup
	together.Add(3)
	m := managing(t, tool.Func(func(_ context.Context, in envArgs) (string, error) {
		together.Done()
		together.Wait()
		return in.Env, nil
	}, "", tool.Name("t")))
	var calls []json.RawMessage
	for _, env := range []string{"a", "b", "c"} {
		calls = append(calls, fmt.Appendf(nil, `{"id":%[1]q,"function":{"name":"t","arguments":{"env":%[1]q}}}`, env))
	}
	if _, err := m.RespondAll(t.Context(), tool.OpenAI, append(calls[:1:1], json.RawMessage(`{}`))); err == nil || !strings.Contains(err.Error(), "call 2 of 2") {
		t.Errorf("got %v", err) // had the first run, it would wait still
	}
	answers, err := m.RespondAll(t.Context(), tool.OpenAI, calls)
	for i, env := range []string{"a", "b", "c"} {
		if want := fmt.Sprintf(`{"role":"tool","tool_call_id":%[1]q,"content":%[1]q}`, env); err != nil || string(answers[i]) != want {
			t.Errorf("got %s, %v", answers, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.RespondAll(ctx, tool.OpenAI, calls); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
