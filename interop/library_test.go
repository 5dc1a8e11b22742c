//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/test/modelrules"
	"github.com/toolfab/toolfab/tool"
)

func TestManagerUsesServerEverything(t *testing.T) {
	server, err := tool.Connect(t.Context(), tool.Server{Name: "every", Command: []string{need(t, "mcp-server-everything")}})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	m := tool.NewManager()
	if err := m.RegisterApp(server); err != nil {
		t.Fatal(err)
	}
	for _, name := range modelapi.Names() {
		definitions, _ := m.ListTools(tool.Format(name))
		if _, err := modelrules.Check(name, definitions); err != nil || len(definitions) == 0 {
			t.Errorf("%s: %d definitions, %v", name, len(definitions), err)
		}
	}

	asked := false
	ctx := tool.WithAnswers(t.Context(), func(context.Context, tool.Question) (json.RawMessage, error) {
		asked = true
		return json.RawMessage(`{"name":"tester"}`), nil
	})
	for call, want := range map[string]string{
		`{"id":"1","name":"every_get-sum","input":{"a":2,"b":3}}`:          "is 5",
		`{"id":"2","name":"every_get-tiny-image","input":{}}`:              `"media_type":"image/png"`,
		`{"id":"3","name":"every_trigger-elicitation-request","input":{}}`: "tester",
	} {
		answer, err := m.Respond(ctx, tool.Anthropic, json.RawMessage(call))
		if err != nil || !strings.Contains(string(answer), want) {
			t.Errorf("%s: got %.300s, %v", call, answer, err)
		}
	}
	if !asked {
		t.Error("the server's question did not arrive")
	}
}
