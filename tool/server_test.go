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
