// Command agent is an agent loop over the tools of an app. With no flags it
// runs offline, against a scripted stand-in for a model:
//
//	go run ./examples/agent
//
// With -url it talks to any Chat Completions endpoint, using MODEL_API_KEY if
// that is set:
//
//	go run ./examples/agent -url https://api.openai.com/v1 -model MODEL 'What is item 1?'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/examples/webapp/itemapi"
	"github.com/toolfab/toolfab/examples/webapp/mywebapp"
	"github.com/toolfab/toolfab/tool"
)

const maxTurns = 10

func main() {
	url := flag.String("url", "", "the base URL of a Chat Completions API")
	model := flag.String("model", "", "the model's name")
	flag.Parse()
	if *url != "" && flag.NArg() == 0 {
		log.Fatal("give the agent a task after the flags")
	}
	if err := run(context.Background(), *url, *model, strings.Join(flag.Args(), " ")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, model, task string) error {
	items, key := itemapi.Start()
	defer items.Close()
	tools := tool.NewManager()
	err := tools.RegisterApp(&mywebapp.WebApp{API: app.API{BaseURL: items.URL, Integration: app.APIKey{Key: app.Secret{Value: key}}}})
	if err != nil {
		return err
	}

	chat := &app.API{BaseURL: url, Timeout: 5 * time.Minute}
	if url == "" {
		script := startScript()
		defer script.Close()
		chat.BaseURL, task = script.URL, scriptedTask
	} else if os.Getenv("MODEL_API_KEY") != "" {
		chat.Integration = app.APIKey{Key: app.Secret{Name: "MODEL_API_KEY"}}
	}
	fmt.Println("task:  ", task)
	return loop(ctx, chat, model, tools, task)
}

type request struct {
	Model    string            `json:"model"`
	Messages []json.RawMessage `json:"messages"`
	Tools    []json.RawMessage `json:"tools"`
}

type message struct {
	Role      string            `json:"role"`
	Content   string            `json:"content"`
	ToolCalls []json.RawMessage `json:"tool_calls,omitempty"`
}

// loop runs the model's tool calls until it answers without one.
func loop(ctx context.Context, chat *app.API, model string, tools *tool.Manager, task string) error {
	definitions, err := tools.ListTools(tool.OpenAI)
	if err != nil {
		return err
	}
	first, err := json.Marshal(message{Role: "user", Content: task})
	if err != nil {
		return err
	}
	conversation := request{model, []json.RawMessage{first}, definitions}
	for range maxTurns {
		var completion struct {
			Choices []struct{ Message json.RawMessage }
		}
		if err := chat.Post(ctx, "/chat/completions", &completion, app.JSON(conversation)); err != nil {
			return err
		}
		var said message
		if len(completion.Choices) == 0 || json.Unmarshal(completion.Choices[0].Message, &said) != nil {
			return errors.New("the model's answer has no message")
		}
		if len(said.ToolCalls) == 0 {
			fmt.Printf("answer: %q\n", said.Content)
			return nil
		}
		conversation.Messages = append(conversation.Messages, completion.Choices[0].Message)
		for _, call := range said.ToolCalls {
			result, err := tools.Respond(ctx, tool.OpenAI, call)
			if err != nil {
				return err
			}
			fmt.Printf("call:   %s\nresult: %s\n", call, result)
			conversation.Messages = append(conversation.Messages, result)
		}
	}
	return fmt.Errorf("no answer after %d turns", maxTurns)
}
