package mcpdoor_test

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// FuzzConversation holds that whatever a client writes, the door ends with its
// input, writes only valid messages, and gives a tool only unambiguous JSON.
func FuzzConversation(f *testing.F) {
	const meta = `"_meta":{"progressToken":1,"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":1},"requestState":"s","inputResponses":{},` + meta + "}}\n" +
		`{"jsonrpc":"2.0","id":2,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},` + meta + "}}\n" +
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	f.Add(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{"elicitation":{}}}}` + "\n" +
		`[{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{"name":"t"}},{"jsonrpc":"2.0","id":1,"result":{"action":"accept"}}]` + "\n" +
		`{"jsonrpc":"2.0","id":3,"method":"completion/complete","params":{"ref":{"type":"ref/resource","uri":"a://b"}}}` + "\n" +
		`{"jsonrpc":"2.0","id":4,"method":"tools/list","params":{"cursor":"t"}}`)
	f.Fuzz(func(t *testing.T, input string) {
		s := &scripted{handle: func(_ context.Context, req *service.Request) (*service.Reply, error) {
			if req.Args != nil && rawjson.Check(req.Args, 200) != nil {
				t.Errorf("the service got %s", req.Args)
			}
			req.Notify(service.NewProgress(1, 0, req.Name))
			if req.Answers == nil {
				return &service.Reply{Questions: map[string]service.Question{"q": {Method: service.Elicit}}}, nil
			}
			return service.Structured(req.Answers.JSON()), nil
		}}
		s.Publish(&service.Catalog{State: service.Ready, Completes: true, Tools: []*service.Tool{service.NewTool(service.Definition{Name: "t"})}})
		door, closeDoor := mcpdoor.Relay(s)
		defer closeDoor()
		var out bytes.Buffer
		if err := door.ServeStdio(t.Context(), strings.NewReader(input), &out, mcpdoor.RelayScope, service.Caller{}); err != nil {
			t.Error(err)
		}
		for line := range bytes.Lines(out.Bytes()) {
			if _, malformed := mcp.Parse(line); malformed != nil {
				t.Errorf("it wrote %s: %v", line, malformed)
			}
		}
	})
}
