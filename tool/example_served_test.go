package tool_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

// serve makes an app an MCP server on loopback.
func serve(app tool.App) (url string, stop func()) {
	s, err := server.New(server.Options{}, app)
	check(err)
	web := httptest.NewServer(s)
	return web.URL, func() {
		check(s.Close())
		web.Close()
	}
}

// visit serves an app to a client of the official SDK.
func visit(app tool.App) (client *mcp.ClientSession, leave func()) {
	url, stop := serve(app)
	client, err := mcp.NewClient(&mcp.Implementation{Name: "example"}, nil).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: url}, nil)
	check(err)
	return client, func() {
		client.Close()
		stop()
	}
}

// A Wiki is an app of pages, by name.
type Wiki map[string]string

func (Wiki) Name() string            { return "wiki" }
func (Wiki) ListTools() []*tool.Tool { return nil }

func (w Wiki) ListResources() []tool.Resource {
	return []tool.Resource{{URI: "wiki://pages/{page}", MIMEType: "text/markdown", Read: w.read, Complete: w.complete}}
}

func (w Wiki) ListPrompts() []tool.Prompt {
	return []tool.Prompt{{Name: "review", Arguments: []tool.PromptArgument{{Name: "page", Required: true}}, Messages: w.review, Complete: w.complete}}
}

func (w Wiki) read(_ context.Context, vars map[string]string) (tool.Content, error) {
	text, ok := w[vars["page"]]
	if !ok {
		return tool.Content{}, fs.ErrNotExist
	}
	return tool.Text(text), nil
}

func (w Wiki) review(_ context.Context, args map[string]string) ([]tool.Message, error) {
	return []tool.Message{
		{Content: tool.Text("Review this page: " + w[args["page"]])},
		{Role: "assistant", Content: tool.Text("I will start with its facts.")},
	}, nil
}

func (w Wiki) complete(_ context.Context, _, typed string, _ map[string]string) ([]string, error) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w)), func(page string) bool { return !strings.HasPrefix(page, typed) }), nil
}

func ExampleResource() {
	client, leave := visit(Wiki{"road map": "# Road map"})
	defer leave()
	page, err := client.ReadResource(context.Background(), &mcp.ReadResourceParams{URI: "wiki://pages/road%20map"})
	check(err)
	fmt.Println(page.Contents[0].MIMEType, page.Contents[0].Text)
	// Output: text/markdown # Road map
}

func ExampleMessage() {
	client, leave := visit(Wiki{"home": "Welcome."})
	defer leave()
	prompt, err := client.GetPrompt(context.Background(), &mcp.GetPromptParams{Name: "review", Arguments: map[string]string{"page": "home"}})
	check(err)
	for _, m := range prompt.Messages {
		fmt.Printf("%s: %s\n", m.Role, m.Content.(*mcp.TextContent).Text)
	}
	// Output:
	// user: Review this page: Welcome.
	// assistant: I will start with its facts.
}

func ExampleCompleter() {
	client, leave := visit(Wiki{"help": "", "home": "", "news": ""})
	defer leave()
	for _, ref := range []*mcp.CompleteReference{{Type: "ref/prompt", Name: "review"}, {Type: "ref/resource", URI: "wiki://pages/{page}"}} {
		result, err := client.Complete(context.Background(), &mcp.CompleteParams{Ref: ref, Argument: mcp.CompleteParamsArgument{Name: "page", Value: "h"}})
		check(err)
		fmt.Println(result.Completion.Values)
	}
	// Output:
	// [help home]
	// [help home]
}

// A server of a manager has what is added later, too.
func ExampleManager_App() {
	m := tool.NewManager()
	client, leave := visit(m.App("agent"))
	defer leave()
	check(m.RegisterApp(Words{}))
	list, err := client.ListTools(context.Background(), nil)
	check(err)
	fmt.Println(list.Tools[0].Name)
	// Output: words_repeat
}

func ExampleConnection_Watch() {
	remote := tool.NewManager()
	url, stop := serve(remote.App("remote"))
	defer stop()
	connection, err := tool.Connect(context.Background(), tool.Server{Name: "remote", URL: url})
	check(err)
	defer connection.Close()

	changed := make(chan struct{})
	defer connection.Watch(sync.OnceFunc(func() { close(changed) }))()
	check(remote.RegisterApp(Words{}))
	<-changed
	fmt.Println(connection.ListTools()[0].Name())
	// Output: words_repeat
}

// With Relay, a connection that is served passes on more than tools.
func ExampleServer_relay() {
	url, stop := serve(Wiki{"home": "Welcome."})
	defer stop()
	connection, err := tool.Connect(context.Background(), tool.Server{Name: "wiki", URL: url, Protocol: "2025-11-25", Relay: true})
	check(err)
	defer connection.Close()

	client, leave := visit(connection)
	defer leave()
	page, err := client.ReadResource(context.Background(), &mcp.ReadResourceParams{URI: "wiki://pages/home"})
	check(err)
	fmt.Println(page.Contents[0].Text)
	// Output: Welcome.
}
