package tool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strings"

	"github.com/toolfab/toolfab/tool"
)

type Words struct{}

type RepeatArgs struct {
	Text  string `json:"text" description:"What to repeat."`
	Times int    `json:"times" default:"2" maximum:"10"`
}

func (Words) Name() string { return "words" }

func (w Words) ListTools() []*tool.Tool {
	return []*tool.Tool{tool.Func(w.Repeat, "Repeats a text.", tool.ReadOnly())}
}

func (Words) Repeat(_ context.Context, in RepeatArgs) (string, error) {
	return strings.Repeat(in.Text, in.Times), nil
}

func Example() {
	m := tool.NewManager()
	if err := m.RegisterApp(Words{}); err != nil {
		log.Fatal(err)
	}
	for _, args := range []string{`{"text": "ha"}`, `{"text": "ha", "times": 99}`} {
		result, err := m.Call(context.Background(), "words_repeat", json.RawMessage(args))
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.IsError, result.Text())
	}
	// Output:
	// false haha
	// true invalid arguments for words_repeat: times: must be at most 10
}

func ExampleFunc() {
	repeat := tool.Func(Words{}.Repeat, "Repeats a text.")
	fmt.Println(repeat.Name())
	fmt.Println(string(repeat.InputSchema()))
	// Output:
	// repeat
	// {"type":"object","properties":{"text":{"type":"string","description":"What to repeat."},"times":{"type":"integer","maximum":10,"default":2}},"required":["text"],"additionalProperties":false}
}

func ExampleManager_Respond() {
	m := tool.NewManager()
	if err := m.RegisterApp(Words{}); err != nil {
		log.Fatal(err)
	}
	// Given m.ListTools(tool.OpenAIStrict), a model answers with a call such as this.
	call := `{"id":"call_1","type":"function","function":{"name":"words_repeat","arguments":"{\"text\":\"ho\",\"times\":null}"}}`
	message, err := m.Respond(context.Background(), tool.OpenAIStrict, json.RawMessage(call))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(message))
	// Output: {"role":"tool","tool_call_id":"call_1","content":"hoho"}
}

func ExampleManager_Search() {
	m := tool.NewManager()
	if err := m.RegisterApp(Words{}); err != nil {
		log.Fatal(err)
	}
	found, err := m.Search("repeating some words", 5)
	if err != nil {
		log.Fatal(err)
	}
	definitions, err := m.ListTools(tool.Anthropic, tool.Only(found...))
	fmt.Println(found[0].Name(), len(definitions), err)
	// Output: words_repeat 1 <nil>
}

func ExampleAsk() {
	deploy := func(ctx context.Context, _ struct{}) (string, error) {
		answer, err := tool.Ask[struct {
			Region string `json:"region" enum:"eu,us"`
		}](ctx, "Where to?")
		if err != nil {
			return "", err
		}
		tool.Progress(ctx, 1, 1, "uploaded")
		return tool.CallerFrom(ctx).User + " deployed to " + answer.Region, nil
	}
	m := tool.NewManager()
	if err := m.Add(tool.Func(deploy, "Deploys the site.", tool.Name("deploy"))); err != nil {
		log.Fatal(err)
	}

	// Behind a gateway, these three come from the MCP client.
	ctx := tool.WithCaller(context.Background(), tool.Caller{User: "ops"})
	ctx = tool.WithProgress(ctx, func(done, total float64, message string) { fmt.Println(done, "of", total, message) })
	ctx = tool.WithAnswers(ctx, func(_ context.Context, q tool.Question) (json.RawMessage, error) {
		fmt.Println(q.Message)
		return json.RawMessage(`{"region":"eu"}`), nil
	})
	result, err := m.Call(ctx, "deploy", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text())
	// Output:
	// Where to?
	// 1 of 1 uploaded
	// ops deployed to eu
}

func ExampleConnect() {
	ctx, m := context.Background(), tool.NewManager()
	files, err := tool.Connect(ctx, tool.Server{Name: "files", Command: []string{"mcp-server-filesystem", "/srv/docs"}})
	if err != nil {
		log.Fatal(err)
	}
	defer files.Close()
	err = m.RegisterApp(files) // files_read_text_file, …
	fmt.Println(len(m.Tools()), err)
}

// Gemini2 puts a line of text in the place of an image, which older models refuse.
func ExampleFormat_gemini2() {
	draw := func(context.Context, struct{}) (tool.Content, error) {
		return tool.Image([]byte("png"), "image/png"), nil
	}
	m := tool.NewManager()
	if err := m.Add(tool.Func(draw, "Draws a chart.", tool.Name("draw"))); err != nil {
		log.Fatal(err)
	}
	part, err := m.Respond(context.Background(), tool.Gemini2, json.RawMessage(`{"functionCall":{"name":"draw"}}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(part))
	// Output: {"functionResponse":{"name":"draw","response":{"output":"[image (image/png) left out: it cannot be shown here]"}}}
}
