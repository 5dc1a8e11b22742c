package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

func TestMain(m *testing.M) {
	if os.Getenv("TOOL_TEST_SERVER") == "restartable" {
		s, err := server.New(server.Options{}, restartable())
		check(err)
		check(s.ServeStdio(context.Background(), os.Stdin, os.Stdout))
		return
	}
	if os.Getenv("TOOL_TEST_SERVER") != "" {
		_ = peer().Run(context.Background(), &mcp.StdioTransport{}) // ends with its input
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

type none = struct{}

func returning[Out any](out Out, err error) *tool.Tool {
	return tool.Func(func(context.Context, none) (Out, error) { return out, err }, "", tool.Name("t"))
}

func taking[In any](options ...tool.Option) *tool.Tool {
	return tool.Func(func(_ context.Context, in In) (In, error) { return in, nil }, "", append([]tool.Option{tool.Name("t")}, options...)...)
}

func managing(t testing.TB, tools ...*tool.Tool) *tool.Manager {
	t.Helper()
	m := tool.NewManager()
	if err := m.Add(tools...); err != nil {
		t.Fatal(err)
	}
	return m
}

func call(ctx context.Context, t *testing.T, m *tool.Manager, name, args string) *tool.Result {
	t.Helper()
	result, err := m.Call(ctx, name, json.RawMessage(args))
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestResults(t *testing.T) {
	const failed = `"}],"isError":true}`
	for want, fn := range map[string]*tool.Tool{
		`{"content":[{"type":"text","text":"hi"}]}`:                                                             returning("hi", nil),
		`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}`:                                   returning([]tool.Content{tool.Text("a"), tool.Text("b")}, nil),
		`{"content":[{"type":"text","text":"7"}],"structuredContent":7}`:                                        returning(7, nil),
		`{"content":[{"type":"text","text":"[]"}],"structuredContent":[]}`:                                      returning([]int(nil), nil),
		`{"content":[{"type":"text","text":"{}"}],"structuredContent":{}}`:                                      returning(map[string]int(nil), nil),
		`{"content":[{"type":"image","data":"AQ==","mimeType":"image/png"}]}`:                                   returning(tool.Image([]byte{1}, "image/png"), nil),
		`{"content":[{"type":"audio","data":"Ag==","mimeType":"audio/wav"}]}`:                                   returning(tool.Audio([]byte{2}, "audio/wav"), nil),
		`{"content":[{"type":"text","text":"\"�\""}],"structuredContent":"�"}`:                                  returning(tool.Result{Structured: []byte("\"\xff\"")}, nil),
		`{"content":[{"type":"text","text":"true"}],"structuredContent":true}`:                                  returning(&tool.Result{Structured: json.RawMessage("true")}, nil),
		`{"content":[{"type":"text","text":"100% broken` + failed:                                               returning(0, errors.New("100% broken")),
		`{"content":[{"type":"text","text":"t returned neither a value nor an error` + failed:                   returning((*none)(nil), nil),
		`{"content":[{"type":"text","text":"the result of t is not JSON: json: unsupported value: NaN` + failed: returning(math.NaN(), nil),
		`{"content":[{"type":"text","text":"t panicked: boom` + failed:                                          tool.Func(func(context.Context, none) (int, error) { panic("boom") }, "", tool.Name("t")),
	} {
		if got, _ := json.Marshal(call(t.Context(), t, managing(t, fn), "t", "")); string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestContentNeedsAType(t *testing.T) {
	if got := call(t.Context(), t, managing(t, returning(tool.Content{Text: "hi"}, nil)), "t", ""); !got.IsError || !strings.Contains(got.Text(), "no Type") {
		t.Errorf("got %+v", got)
	}
}

func TestEmptyContentKeepsTheFieldsThatMCPRequires(t *testing.T) {
	m := managing(t, returning([]tool.Content{tool.Text(""), tool.Image(nil, "image/png")}, nil))
	got, err := m.Respond(t.Context(), tool.MCP, json.RawMessage(`{"name":"t"}`))
	if want := `{"content":[{"type":"text","text":""},{"type":"image","mimeType":"image/png","data":""}]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestArguments(t *testing.T) {
	m := managing(t, taking[struct {
		ID    int64     `json:"id"`
		Small int8      `json:"small" default:"3"`
		When  time.Time `json:"when,omitzero"`
		Any   any       `json:"any,omitempty"`
	}]())
	for args, want := range map[string]string{
		`{"id":9007199254740993,"any":9007199254740995}`: `{"id":9007199254740993,"small":3,"any":9007199254740995}`,
		`{"id":5.0,"small":0}`:                           `{"id":5,"small":0}`,
		`{}`:                                             "invalid arguments for t: id: is required",
		`{"id":1,"ID":2}`:                                "invalid arguments for t: ID: unknown field",
		`{"id":1,"small":300}`:                           "invalid arguments for t: small: number 300 does not fit in int8",
		`{"id":1,"when":"soon"}`:                         "invalid arguments for t: when: must be a time in RFC 3339 form, such as 2026-01-31T09:30:00Z",
		`{"id":`:                                         "invalid arguments for t: invalid JSON",
	} {
		if got := call(t.Context(), t, m, "t", args); !strings.HasPrefix(got.Text(), want) || got.IsError != (want[0] != '{') {
			t.Errorf("%s: got %+v, want %s", args, got, want)
		}
	}
}

func TestWhatCannotBeATool(t *testing.T) {
	for want, fn := range map[string]*tool.Tool{
		"anonymous: add the option tool.Name": tool.Func(func(context.Context, none) (int, error) { return 0, nil }, ""),
		"the function is nil":                 tool.Func[none, int](nil, ""),
		"must be a struct or a map":           taking[string](),
		"field C: chan int has no JSON form":  taking[struct{ C chan int }](),
		"result: func() has no JSON form":     returning(func() {}, nil),
		`the name "a b" must be`:              taking[none](tool.Name("a b")),
		"input schema is not JSON":            taking[none](tool.InputSchema(json.RawMessage("{"))),
		"guardrail 1 of the tool":             taking[none](tool.Guardrail{Field: "a", Type: "regex", Match: []string{"("}}),
		"result guardrail 1":                  taking[none](tool.ResultGuardrail{Type: "limit"}),
		"uses {{who}}, which is not among":    taking[none](tool.Prompt{Name: "p", Text: "{{who}}"}),
		"make it with tool.Func":              {},
	} {
		if err := tool.NewManager().Add(fn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFailuresThatAreNotResults(t *testing.T) {
	m := managing(t, returning(0, &tool.ProtocolError{Code: -32001, Message: "no"}),
		tool.Func(func(ctx context.Context, _ none) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}, "", tool.Name("wait")))
	_, err := m.Call(t.Context(), "t", nil)
	if rpc, ok := errors.AsType[*tool.ProtocolError](err); !ok || rpc.Code != -32001 || rpc.Error() != "no" {
		t.Errorf("got %v", err)
	}
	if _, err := m.Call(t.Context(), "wiat", nil); !errors.Is(err, tool.ErrUnknownTool) || !strings.Contains(err.Error(), "wait?") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := m.Call(ctx, "wait", nil); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestProgressEndsWithTheCall(t *testing.T) {
	var late func()
	m := managing(t, tool.Func(func(ctx context.Context, _ none) (string, error) {
		late = func() { tool.Progress(ctx, 2, 0, "late") }
		tool.Progress(ctx, math.NaN(), 0, "no number")
		tool.Progress(ctx, 1, 0, "in time")
		return "", nil
	}, "", tool.Name("t")))
	heard := ""
	call(tool.WithProgress(t.Context(), func(_, _ float64, message string) { heard += message }), t, m, "t", "")
	if late(); heard != "in time" {
		t.Errorf("heard %q", heard)
	}
}

func TestAnswers(t *testing.T) {
	type form struct {
		Size int `json:"size" maximum:"9" default:"1"`
	}
	m := managing(t, tool.Func(func(ctx context.Context, _ none) (form, error) { return tool.Ask[form](ctx, "Size?") }, "", tool.Name("t")))
	if got := call(t.Context(), t, m, "t", "").Text(); got != tool.ErrCannotAsk.Error() {
		t.Errorf("with nobody to ask: %s", got)
	}
	for answer, want := range map[string]string{
		`{"size":2}`: `{"size":2}`, `{"SIZE":99}`: `{"size":1}`, `{"size":99}`: "invalid answer: size: must be at most 9", "": tool.ErrDeclined.Error(),
	} {
		ctx := tool.WithAnswers(t.Context(), func(context.Context, tool.Question) (json.RawMessage, error) {
			if answer == "" {
				return nil, tool.ErrDeclined
			}
			return json.RawMessage(answer), nil
		})
		if got := call(ctx, t, m, "t", "").Text(); got != want {
			t.Errorf("%s: got %s, want %s", answer, got, want)
		}
	}
}
