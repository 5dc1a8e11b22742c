//nolint:staticcheck // sampling, roots and logging are deprecated, and older servers still use them
package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

const signInPage = "https://example.com/sign-in"

// asker is a session-era upstream whose one tool, ask, gives what a question did.
func asker(t *testing.T, ask func(context.Context, *mcp.ServerSession) (string, error)) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "asker"}, nil)
	server.AddTool(&mcp.Tool{Name: "ask", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text, err := ask(ctx, req.Session)
			if err != nil {
				return nil, err
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	return "services: {up: " + entryOf(t, testserver.Handler(server, false)) + "}"
}

func (g *gateway) connectWith(era string, options *mcp.ClientOptions) *client {
	c := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options)
	c.AddRoots(&mcp.Root{URI: "file:///mine"})
	session, err := c.Connect(g.t.Context(), &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp/up", MaxRetries: -1}, &mcp.ClientSessionOptions{ProtocolVersion: era})
	check(g.t, err)
	g.t.Cleanup(func() { session.Close() })
	return &client{ClientSession: session, t: g.t}
}

// opener opens pages, and takes no forms.
func opener(action string, opened func(url string)) *mcp.ClientOptions {
	return &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			opened(req.Params.URL)
			return &mcp.ElicitResult{Action: action}, nil
		},
	}
}

func sample(ctx context.Context, s *mcp.ServerSession) (string, error) {
	result, err := s.CreateMessage(ctx, &mcp.CreateMessageParams{MaxTokens: 9})
	if err != nil {
		return "no sample: " + err.Error(), nil //nolint:nilerr // the tool reports it
	}
	return result.Content.(*mcp.TextContent).Text, nil
}

func TestSamplingAndRootsCrossFromAnOlderServer(t *testing.T) {
	g := serve(t, asker(t, func(ctx context.Context, s *mcp.ServerSession) (string, error) {
		roots, err := s.ListRoots(ctx, nil)
		if err != nil {
			return "", err
		}
		text, err := sample(ctx, s)
		return roots.Roots[0].URI + " " + text, err
	}))
	for _, era := range []string{oldEra, newEra} {
		g.connectWith(era, &mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "Hi"}}, nil
		}}).want("ask", "file:///mine Hi")
	}
}

func TestQuestionGoesOnlyToAClientThatTakesItsMode(t *testing.T) {
	g := serve(t, asker(t, func(ctx context.Context, s *mcp.ServerSession) (string, error) {
		result, err := s.Elicit(ctx, &mcp.ElicitParams{Mode: "url", URL: signInPage, Message: "Sign in.", ElicitationID: "1"})
		if err != nil {
			return "", err
		}
		return result.Action, nil
	}))
	for _, era := range []string{oldEra, newEra} {
		g.connectWith(era, opener("accept", func(string) {})).want("ask", "accept")
		g.connect("/mcp/up", era).want("ask", "decline")
	}
}

func TestErrorThatAsksForAVisitBecomesAQuestion(t *testing.T) {
	var signedIn atomic.Bool
	g := serve(t, asker(t, func(context.Context, *mcp.ServerSession) (string, error) {
		if signedIn.Load() {
			return "welcome", nil
		}
		return "", mcp.URLElicitationRequiredError([]*mcp.ElicitParams{{Mode: "url", URL: signInPage, Message: "Sign in.", ElicitationID: "1"}})
	}))
	_, err := g.connect("/mcp/up", oldEra).CallTool(t.Context(), &mcp.CallToolParams{Name: "ask"})
	if rpc, ok := errors.AsType[*jsonrpc.Error](err); !ok || rpc.Code != -32042 || !strings.Contains(string(rpc.Data), signInPage) {
		t.Errorf("an older client got %v", err)
	}
	contains(t, g.post("/mcp/up", "tools/call", "ask", ""), `"code":-32603`, "Open "+signInPage)
	contains(t, g.connectWith(newEra, opener("decline", func(string) {})).call("ask"), "Open "+signInPage)
	g.connectWith(newEra, opener("accept", func(url string) { signedIn.Store(url == signInPage) })).want("ask", "welcome")
}

func TestClientsErrorReachesTheServerThatAsked(t *testing.T) {
	local := serve(t, asker(t, sample))
	remote, _ := serveWithWorker(t, "", asker(t, sample))
	for _, g := range []*gateway{local, remote} {
		c := g.connectWith(oldEra, &mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return nil, errors.New("the user said no")
		}})
		contains(t, c.call("ask"), "no sample: ", "the user said no")
	}
}

func TestCancellingDuringAQuestionEndsTheCallUpstream(t *testing.T) {
	ended := make(chan string, 1)
	g := serve(t, asker(t, func(ctx context.Context, s *mcp.ServerSession) (string, error) {
		text, err := sample(ctx, s)
		ended <- text
		return text, err
	}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c := g.connectWith(oldEra, &mcp.ClientOptions{CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
		cancel()
		<-t.Context().Done()
		return nil, t.Context().Err()
	}})
	c.try(ctx, "ask", "{}")
	contains(t, receive(t, ended), "no sample: ")
}

func TestLogsCrossAtTheCallersLevel(t *testing.T) {
	g := serve(t, asker(t, func(ctx context.Context, s *mcp.ServerSession) (string, error) {
		return "done", errors.Join(s.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: "chatter"}), s.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "trouble"}))
	}))
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ask",%s,"io.modelcontextprotocol/logLevel":"warning"}}}`, strings.TrimSuffix(statelessMeta, "}"))
	_, asked, _ := g.send("POST", "/mcp/up", body, "Mcp-Protocol-Version", newEra, "Mcp-Method", "tools/call", "Mcp-Name", "ask")
	unasked := g.post("/mcp/up", "tools/call", "ask", "")
	contains(t, asked, "trouble", "done")
	if strings.Contains(asked, "chatter") || strings.Contains(unasked, "trouble") {
		t.Errorf("got logs that were not asked for: %s\n%s", asked, unasked)
	}
}

func TestBatchInTheRevisionThatHasThem(t *testing.T) {
	g := serve(t, "services: {up: "+overHTTP(t, newEra)+"}")
	_, _, header := g.send(http.MethodPost, "/mcp/up", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}`)
	post := func(session, body string) string {
		status, text, _ := g.send(http.MethodPost, "/mcp/up", body, "Mcp-Session-Id", session)
		return fmt.Sprint(status, " ", text)
	}
	session := header.Get("Mcp-Session-Id")
	// The first call ends only once the second has run.
	contains(t, post(session, `[{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"wait"}},
		{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"release"}},
		{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"echo","arguments":{"a":1,"a":2}}}]`),
		"200 ", `"released"`, `"id":2,"result"`, `"id":3,"error"`)
	// A proxy may have judged the request by its headers.
	_, text, _ := g.send(http.MethodPost, "/mcp/up", `[{"jsonrpc":"2.0","id":4,"method":"ping"}, {"jsonrpc":"2.0","id":5,"method":"tools/list"}]`,
		"Mcp-Session-Id", session, "Mcp-Method", "ping")
	contains(t, text, `"id":4,"result"`, `"id":5,"error"`)
	const notice = `[{"jsonrpc":"2.0","method":"notifications/initialized"}]`
	contains(t, post(session, notice), "202 ")
	contains(t, post(session, "[]"), "400 ", "1 to 256")
	contains(t, post("gone", notice), "404 ")
	contains(t, post(g.initialize("/mcp/up"), notice), "400 ", "one message at a time")
}
