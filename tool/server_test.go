package tool_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/tool"
)

// peer is a server of the official SDK, with names that model APIs refuse.
func peer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "peer"}, &mcp.ServerOptions{Instructions: "Find first."})
	input := json.RawMessage(`{"type":"object","properties":{"$filter":{"type":"string"}}}`)
	server.AddTool(&mcp.Tool{Name: "files.find", InputSchema: input}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var err error
		if token := req.Params.GetProgressToken(); token != nil {
			err = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1, Message: "looking"})
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, err
	})
	return server
}

func TestToolsOfAnMCPServer(t *testing.T) {
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return peer() }, nil))
	defer web.Close()
	for _, server := range []tool.Server{
		{Name: "fs", URL: web.URL},
		{Name: "fs", Command: []string{os.Args[0]}, Env: []string{"TOOL_TEST_SERVER=1"}},
	} {
		connection, err := tool.Connect(t.Context(), server)
		if err != nil {
			t.Fatal(err)
		}
		if got := connection.Instructions(); got != "Find first." {
			t.Errorf("got the instructions %q", got)
		}
		m := withApps(t, connection)
		reports := make(chan string, 1)
		ctx := tool.WithProgress(t.Context(), func(_, _ float64, message string) { reports <- message })
		answer, err := m.Respond(ctx, tool.Gemini, json.RawMessage(`{"name":"fs_files_find","args":{"_filter":"x"}}`))
		if want := `{"functionResponse":{"name":"fs_files_find","response":{"output":"{\"$filter\":\"x\"}"}}}`; err != nil || string(answer) != want {
			t.Errorf("got %s, %v", answer, err)
		}
		if len(reports) != 1 || <-reports != "looking" {
			t.Error("no progress was reported")
		}
		if got := call(t.Context(), t, m, "fs_files.find", "[1]"); !got.IsError {
			t.Errorf("got %+v", got)
		}
		connection.Close()
		if _, err := m.Call(t.Context(), "fs_files.find", nil); err == nil {
			t.Error("a closed connection answered")
		}
	}
}

func TestManagerKeepsAPagesToolFromTheModel(t *testing.T) {
	peer := mcp.NewServer(&mcp.Implementation{Name: "peer"}, nil)
	for name, visibility := range map[string][]string{"chart_show": {"model", "app"}, "chart_refresh": {"app"}} {
		peer.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Meta: mcp.Meta{"ui": map[string]any{"visibility": visibility}}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "it ran"}}}, nil
			})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return peer }, nil))
	defer web.Close()
	connection, err := tool.Connect(t.Context(), tool.Server{Name: "p", URL: web.URL})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	m := withApps(t, connection)

	for _, format := range []tool.Format{tool.MCP, tool.Anthropic} {
		if listed, err := m.ListTools(format); err != nil || len(listed) != 1 || !strings.Contains(string(listed[0]), "p_chart_show") {
			t.Errorf("%s: listed %s, %v", format, listed, err)
		}
	}
	if found, err := m.Search("chart refresh", 0); err != nil || names(found) != "p_chart_show" {
		t.Errorf("found %s, %v", names(found), err)
	}
	if listed := m.LangChainTools(); len(listed) != 1 || listed[0].Name() != "p_chart_show" {
		t.Errorf("LangChain got %v", listed)
	}
	for name, want := range map[string]string{"p_chart_show": "it ran", "p_chart_refresh": "unknown tool", "p_chart_refres": "unknown tool"} {
		answer, err := m.Respond(t.Context(), tool.Anthropic, json.RawMessage(`{"type":"tool_use","id":"1","name":"`+name+`","input":{}}`))
		_, suggested, _ := strings.Cut(string(answer), "Did you mean")
		if err != nil || !strings.Contains(string(answer), want) || strings.Contains(suggested, "refresh") {
			t.Errorf("%s: got %s, %v", name, answer, err)
		}
	}
	// The program itself, which may host the page, still reaches it.
	if got := call(t.Context(), t, m, "p_chart_refresh", "{}"); got.Text() != "it ran" || len(m.Tools()) != 2 {
		t.Errorf("got %+v, and the tools %s", got, names(m.Tools()))
	}
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	for want, server := range map[string]tool.Server{
		"either a URL or a Command": {Name: "a"},
		"no-such-program":           {Name: "a", Command: []string{"no-such-program"}},
	} {
		if _, err := tool.Connect(t.Context(), server); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
