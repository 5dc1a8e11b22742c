package client

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"github.com/toolfab/toolfab/internal/service"
)

// Any definition lists as valid JSON, and as text with no control character.
func FuzzListing(f *testing.F) {
	f.Add(`{"name":"a\u001b","inputSchema":{"properties":{"b":{"default":[{"c":"'\r"},null, 1]}}},"outputSchema":{"$ref":"#"},"arguments":[7]}`)
	f.Fuzz(func(t *testing.T, def string) {
		tool, err := service.ParseTool(json.RawMessage(def))
		if err != nil {
			return
		}
		items := []service.Item{{Name: tool.Name, Def: json.RawMessage(def)}}
		l := listing{tools: []*service.Tool{tool}, resources: items, prompts: items}
		o := listOptions{resources: true, prompts: true, inputSchema: true, outputSchema: true}
		if out := o.listJSON(l); !json.Valid(out) {
			t.Errorf("the JSON is %s", out)
		}
		var out strings.Builder
		steers := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if err := o.print(page{Writer: bufio.NewWriter(&out)}, l); err != nil || strings.ContainsFunc(out.String(), steers) {
			t.Errorf("the text is %q: %v", out.String(), err)
		}
	})
}
