package testserver

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type tools struct {
	server    *mcp.Server
	count     atomic.Int64
	cancelled chan struct{}
	released  chan struct{}
	release   func()
}

func addTools(server *mcp.Server) {
	t := &tools{server: server, cancelled: make(chan struct{}, 64), released: make(chan struct{})}
	t.release = sync.OnceFunc(func() { close(t.released) })
	t.add("echo", func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result := text(string(req.Params.Arguments))
		result.StructuredContent = req.Params.Arguments
		return result, nil
	})
	t.add("ask", ask)
	t.add("wait", t.wait)
	t.say("pid", func(context.Context, *mcp.CallToolRequest) any { return os.Getpid() })
	t.say("env", func(context.Context, *mcp.CallToolRequest) any { return os.Environ() })
	t.say("count", func(context.Context, *mcp.CallToolRequest) any { return t.count.Add(1) })
	t.say("trace", func(_ context.Context, req *mcp.CallToolRequest) any { return req.Params.Meta["traceparent"] })
	t.say("release", func(context.Context, *mcp.CallToolRequest) any { t.release(); return "done" })
	t.say("await_cancel", func(ctx context.Context, _ *mcp.CallToolRequest) any {
		select {
		case <-t.cancelled:
		case <-ctx.Done():
		}
		return "cancelled"
	})
	t.say("touch", func(ctx context.Context, _ *mcp.CallToolRequest) any {
		return server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "test://notes"})
	})
	t.say("grow", func(context.Context, *mcp.CallToolRequest) any {
		t.say("grown", func(context.Context, *mcp.CallToolRequest) any { return "new" })
		return "done"
	})
	t.say("die", func(context.Context, *mcp.CallToolRequest) any {
		fmt.Fprintln(os.Stderr, "fatal: bad key", os.Getenv("API_KEY"))
		os.Exit(3)
		return nil
	})
}

func (t *tools) add(name string, handler mcp.ToolHandler) {
	t.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
}

// say adds a tool whose result is a value as text.
func (t *tools) say(name string, value func(context.Context, *mcp.CallToolRequest) any) {
	t.add(name, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return text(fmt.Sprint(value(ctx, req))), nil
	})
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

// wait reports progress once, then lasts until it is cancelled or released.
func (t *tools) wait(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if token := req.Params.GetProgressToken(); token != nil {
		if err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1, Message: "waiting"}); err != nil {
			return nil, err
		}
	}
	select {
	case <-t.released:
		return text("released"), nil
	case <-ctx.Done():
		t.cancelled <- struct{}{}
		return nil, ctx.Err()
	}
}

// ask asks for a name in the way of its client's era.
func ask(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	question := &mcp.ElicitParams{Message: "Name?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)}
	answer, _ := req.Params.InputResponses["name"].(*mcp.ElicitResult)
	if req.Params.Meta["io.modelcontextprotocol/protocolVersion"] == nil {
		var err error
		if answer, err = req.Session.Elicit(ctx, question); err != nil {
			return nil, err
		}
	} else if answer == nil || req.Params.RequestState != "asked" {
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"name": question}, RequestState: "asked"}, nil
	}
	return text(fmt.Sprint(answer.Action, " ", answer.Content["name"])), nil
}
