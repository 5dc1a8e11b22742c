package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The demo server is built on the Go SDK, so the client meets code that is not its own.

func text(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

type demoTool struct {
	name, description, schema string
	run                       func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult
}

func echo(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	return &mcp.CallToolResult{StructuredContent: req.Params.Arguments}
}

func arg(req *mcp.CallToolRequest, name string) string {
	var args map[string]string
	_ = json.Unmarshal(req.Params.Arguments, &args) // other types stay empty
	return args[name]
}

func demoTools() []demoTool {
	var count atomic.Int64
	return []demoTool{
		{"greet", "Greet someone.", `"properties":{"name":{"type":"string"},"loud":{"type":"boolean","default":false}},"required":["name"]`,
			func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
				return text("Hello, %s!", arg(req, "name"))
			}},
		{"add", "Add two numbers.", `"properties":{"a":{"type":"integer"},"b":{"type":"integer"}},"required":["a","b"]`,
			func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
				var in struct{ A, B int64 }
				if err := json.Unmarshal(req.Params.Arguments, &in); err != nil {
					return &mcp.CallToolResult{IsError: true}
				}
				result := text("%d", in.A+in.B)
				result.StructuredContent = json.RawMessage(fmt.Sprintf(`{"result":%d}`, in.A+in.B))
				return result
			}},
		{"create_item", "", `"properties":{"name":{"type":"string"},"tags":{"type":"array"},"size":{"enum":["small","$(big)"]},` +
			`"fragile":{"type":"boolean"},"weight":{"type":"number"},"box":{"type":"object"}}`, echo},
		{"search", "", `"properties":{"query":{"type":"string"},"limit":{"anyOf":[{"type":"integer"},{"type":"null"}],"default":null},` +
			`"tags":{"type":"array","default":[]}},"required":["query"]`, echo},
		{"get_forecast", "Tell tomorrow's weather.", `"properties":{"city":{"type":"string"}}`,
			func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
				return text("Rain in %s", arg(req, "city"))
			}},
		{"odd", "Wipes\x1b[2J the screen.", `"properties":{"a":true,"b":{"required":true,"type":7}},"anyOf":[{"$ref":"#"}]`,
			func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return text("é\x1b]0;title\a\u009b") }},
		{"fail", "", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
			return &mcp.CallToolResult{IsError: true, Content: text("out of paper").Content}
		}},
		{"draw", "", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
			return &mcp.CallToolResult{Content: []mcp.Content{
				&mcp.ImageContent{MIMEType: "image/png", Data: []byte("pixels\n")},
				&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///../notes", Text: "a note"}},
				&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///../x.sh", Blob: []byte("bytes\n")}},
			}}
		}},
		{"count", "", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return text("%d", count.Add(1)) }},
		{"getenv", "", "", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
			return text("[%s]", os.Getenv(arg(req, "name")))
		}},
		{"header", "", "", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
			return text("[%s]", req.Extra.Header.Get(arg(req, "name")))
		}},
		{"slow", "", "", slow},
		{"ask", "", "", ask},
		{"crash", "", "", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
			log.Fatal("the disk is on fire")
			return nil
		}},
	}
}

func slow(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ // the script looks for it
		ProgressToken: req.Params.GetProgressToken(), Progress: 1, Total: 4, Message: "warming up",
	})
	<-ctx.Done()
	return text("cancelled")
}

func ask(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	if answer, ok := req.Params.InputResponses["q"].(*mcp.ElicitResult); ok {
		return text("%s %v", answer.Action, answer.Content)
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": &mcp.ElicitParams{
		Message:         "How old are you?",
		RequestedSchema: json.RawMessage(`{"type":"object","properties":{"age":{"type":"integer"}},"required":["age"]}`),
	}}}
}

func newDemo() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "demo"}, nil)
	for _, t := range demoTools() {
		def := &mcp.Tool{Name: t.name, Description: t.description, InputSchema: json.RawMessage(`{"type":"object"}`)}
		if t.schema != "" {
			def.InputSchema = json.RawMessage(`{"type":"object",` + t.schema + `}`)
		}
		if t.name == "add" {
			def.OutputSchema = json.RawMessage(`{"type":"object","properties":{"result":{"type":"integer"}}}`)
		}
		s.AddTool(def, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return t.run(ctx, req), nil
		})
	}
	s.AddResource(&mcp.Resource{URI: "resource://docs/readme", Name: "readme"},
		func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, MIMEType: "text/plain", Text: "Read me."}}}, nil
		})
	s.AddPrompt(&mcp.Prompt{Name: "summarize", Arguments: []*mcp.PromptArgument{{Name: "topic", Required: true}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			content := &mcp.TextContent{Text: "Summarize " + req.Params.Arguments["topic"]}
			return &mcp.GetPromptResult{Description: "A summary.", Messages: []*mcp.PromptMessage{{Role: "user", Content: content}}}, nil
		})
	return s
}

// newLarge has many tools, and one with much to say about its arguments.
func newLarge() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "large"}, nil)
	handle := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return echo(ctx, req), nil
	}
	for i := range 50 {
		s.AddTool(&mcp.Tool{Name: fmt.Sprint("filler_", i), Description: "Fill.\nAt length.", InputSchema: json.RawMessage(`{"type":"object"}`)}, handle)
	}
	s.AddTool(&mcp.Tool{
		Name: "overwrite_the_attachments_of_an_issue", Description: "Replace them.", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)},
		InputSchema: json.RawMessage(`{"type":"object","additionalProperties":false,"properties":{
			"mode":{"anyOf":[{"enum":["fast","safe"]},{"type":"null"}],"description":"How to do it."},
			"open":{"anyOf":[{"enum":["a"]},{"type":"string"}]},
			"labels":{"type":"array","items":{"enum":[1,2]}},
			"cover":{"type":"string","contentEncoding":"base64"},
			"parts":{"type":"array","items":{"type":"string","format":"binary"}},
			"owner":{"properties":{"login":{"type":"string"}},"required":["login"]}}}`),
	}, handle)
	return s
}
