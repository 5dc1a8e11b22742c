package tool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/tool"
)

// try calls a tool, and prints what it answers.
func try(m *tool.Manager, name, args string) {
	result, err := m.Call(context.Background(), name, json.RawMessage(args))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Text())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func logCalls(next tool.Handler) tool.Handler {
	return func(ctx context.Context, call tool.Call) (*tool.Result, error) {
		result, err := next(ctx, call)
		fmt.Println("log:", call.Tool.Name(), string(call.Args), "failed:", err != nil || result.IsError)
		return result, err
	}
}

func ExampleManager_Use() {
	m := tool.NewManager()
	m.Use(logCalls)
	check(m.RegisterApp(Words{}))
	try(m, "words_repeat", `{"text":"ha"}`)
	try(m, "words_repeat", `{"text":5}`)
	// Output:
	// log: words_repeat {"text":"ha"} failed: false
	// haha
	// log: words_repeat {"text":5} failed: true
	// invalid arguments for words_repeat: text: must be a string, not a number
}

// The wrapped app could as well go to toolfab.Main.
func ExampleWrap() {
	m := tool.NewManager()
	check(m.RegisterApp(tool.Wrap(Words{}, logCalls)))
	try(m, "words_repeat", `{"text":"ha"}`)
	// Output:
	// log: words_repeat {"text":"ha"} failed: false
	// haha
}

// As an option, a middleware is for one tool. This one changes the result.
func ExampleMiddleware() {
	var shout tool.Middleware = func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) (*tool.Result, error) {
			result, err := next(ctx, call)
			if err != nil || result.IsError {
				return result, err
			}
			return &tool.Result{Content: []tool.Content{tool.Text(strings.ToUpper(result.Text()))}}, nil
		}
	}
	m := tool.NewManager()
	check(m.Add(tool.Func(Words{}.Repeat, "Repeats a text, loudly.", shout)))
	try(m, "repeat", `{"text":"ha"}`)
	// Output: HAHA
}

// A handler may answer without calling the next.
func ExampleHandler() {
	m := tool.NewManager()
	m.Use(func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) (*tool.Result, error) {
			if tool.CallerFrom(ctx).User == "" {
				return nil, errors.New("sign in first")
			}
			return next(ctx, call)
		}
	})
	check(m.RegisterApp(Words{}))
	try(m, "words_repeat", `{"text":"ha"}`)
	// Output: sign in first
}

// A call can be passed on with other arguments.
func ExampleCall() {
	m := tool.NewManager()
	m.Use(func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) (*tool.Result, error) {
			if call.App == "words" && len(call.Args) == 0 {
				call.Args = json.RawMessage(`{"text":"la"}`)
			}
			return next(ctx, call)
		}
	})
	check(m.RegisterApp(Words{}))
	try(m, "words_repeat", "")
	// Output: lala
}

func ExampleTool_With() {
	repeat := tool.Func(Words{}.Repeat, "Repeats a text.", tool.ReadOnly(), tool.Private())
	echo := repeat.With(tool.Name("echo"), tool.Middleware(logCalls))
	fmt.Println(repeat.Name(), echo.Name(), echo.Is(tool.ReadOnly()), echo.Info().Private)
	// Output: repeat echo true true
}

func ExampleDescription() {
	repeat := tool.Func(Words{}.Repeat, "Repeats a text.")
	fmt.Println(repeat.With(tool.Description("Says it again.")).Description())
	// Output: Says it again.
}

func ExampleTool_Is() {
	silent := tool.Func(Words{}.Repeat, "Repeats a text.")
	fmt.Println(silent.Is(tool.Destructive()), silent.With(tool.ReadOnly()).Is(tool.Destructive()))
	// Output: true false
}

func ExampleTool_Info() {
	info := tool.Func(Words{}.Repeat, "Repeats a text.", tool.Title("Repeat"), tool.TasksOptional).Info()
	fmt.Println(info.Title, info.Tasks, info.Private)
	// Output: Repeat optional false
}

// Err tells of a mistake before the tool is registered.
func ExampleInfo() {
	fmt.Println(tool.Func(Words{}.Repeat, "Repeats a text.", tool.TaskSupport("often")).Info().Err)
	// Output: repeat cannot be a tool: task support is forbidden, optional or required, not "often"
}

func ExampleManager_RespondAll() {
	m := tool.NewManager()
	check(m.RegisterApp(Words{}))
	answers, err := m.RespondAll(context.Background(), tool.OpenAI, []json.RawMessage{
		json.RawMessage(`{"id":"a","function":{"name":"words_repeat","arguments":"{\"text\":\"ha\"}"}}`),
		json.RawMessage(`{"id":"b","function":{"name":"words_repeat","arguments":"{}"}}`),
	})
	check(err)
	for _, answer := range answers {
		fmt.Println(string(answer))
	}
	// Output:
	// {"role":"tool","tool_call_id":"a","content":"haha"}
	// {"role":"tool","tool_call_id":"b","content":"Error: invalid arguments for words_repeat: text: is required"}
}

func ExampleManager_RemoveApp() {
	m := tool.NewManager()
	check(m.RegisterApp(Words{}))
	fmt.Println(m.RemoveApp("words"), len(m.Tools()), m.RemoveApp("words"))
	// Output: true 0 false
}

func ExampleManager_ReplaceApp() {
	m := tool.NewManager()
	check(m.RegisterApp(Words{}))
	check(m.ReplaceApp(tool.NewApp("words", tool.Func(Words{}.Repeat, "Repeats a text.", tool.Name("echo")))))
	for _, t := range m.Tools() {
		fmt.Println(t.Name())
	}
	// Output: words_echo
}

type Level string

func (Level) Enum() []Level { return []Level{"low", "high"} }

type Color string

func (Color) JSONSchema() json.RawMessage {
	return json.RawMessage(`{"type":"string","pattern":"^#[0-9a-f]{6}$"}`)
}

// Types that list their values or give their schema need no tags.
func ExampleFunc_ownTypes() {
	type lampArgs struct {
		Level Level         `json:"level"`
		Color Color         `json:"color" default:"#ffffff"`
		For   time.Duration `json:"for" default:"1m" maximum:"1h"`
	}
	m := tool.NewManager()
	check(m.Add(tool.Func(func(_ context.Context, in lampArgs) (string, error) { return fmt.Sprint(in), nil }, "Lights the lamp.", tool.Name("lamp"))))
	try(m, "lamp", `{"level":"low","for":"90s"}`)
	try(m, "lamp", `{"level":"bogus"}`)
	try(m, "lamp", `{"level":"low","color":"red"}`)
	try(m, "lamp", `{"level":"low","for":"a while"}`)
	// Output:
	// {low #ffffff 1m30s}
	// invalid arguments for lamp: level: must be one of ["low","high"]
	// invalid arguments for lamp: color: must match the pattern ^#[0-9a-f]{6}$
	// invalid arguments for lamp: for: must be a duration such as 90s, 15m or 1h30m, in the units ms, s, m and h
}
