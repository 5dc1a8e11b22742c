package publish

import (
	"encoding/json"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// FuzzRepair holds that a published definition needs no further mending, and that
// the SDK's client can read it: one that it cannot costs the whole list.
func FuzzRepair(f *testing.F) {
	f.Add(`{"name":"a","title":null,"annotations":{"readOnlyHint":"yes"},"icons":[{"src":"x","sizes":["1x1"]},{}],"execution":{"taskSupport":"required"}}`)
	f.Add(`{"name":"a","inputSchema":{"type":["object"],"required":[1],"properties":{"p":false}},"outputSchema":{"type":"array","items":{"$ref":"#/$defs/b"},"$defs":{"b":true}}}`)
	f.Add(`{"name":"a","icons":[{"src":"x","sizes":[16]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		tool, err := service.ParseTool(json.RawMessage(text))
		if err != nil || rawjson.Check([]byte(text), 50) != nil {
			return
		}
		def, err := repairTool(tool.Def)
		if err != nil {
			return
		}
		if again, err := repairTool(def); err != nil || !again.Equal(def) {
			t.Errorf("%s became %s, and then %s: %v", text, def.JSON(), again.JSON(), err)
		}
		shown := (&Entry{Tool: tool, def: def, standIn: json.RawMessage("{}")}).Def(false).JSON()
		if err := jsonv2.Unmarshal(shown, new(mcp.Tool)); err != nil {
			t.Errorf("%s became %s: %v", text, shown, err)
		}
	})
}
