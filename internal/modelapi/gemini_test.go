package modelapi

import (
	"encoding/json"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func TestGeminiGetsAResultWithARefAsText(t *testing.T) {
	call := readGemini(rawjson.Object{text("name", "t")})
	for value, want := range map[string]string{`{"a":[{"$ref":"x"}]}`: `"{\"a\":[{\"$ref\":\"x\"}]}"`, `{"a":1}`: `{"a":1}`} {
		if got := string(call.Answer(service.Structured(json.RawMessage(value)))); got != `{"functionResponse":{"name":"t","response":{"output":`+want+`}}}` {
			t.Errorf("got %s", got)
		}
	}
}

func TestGemini2IsToldOfAnImageBesideStructuredContent(t *testing.T) {
	reply := &service.Reply{Result: rawjson.Object{
		raw("content", json.RawMessage(`[{"type":"image","data":"AA==","mimeType":"image/png"}]`)), raw("structuredContent", json.RawMessage(`{"a":1}`)),
	}}
	const want = `{"functionResponse":{"name":"t","response":{"output":{"a":1},"note":"[images left out: they cannot be shown here]"}}}`
	if got := readGemini2(rawjson.Object{text("name", "t")}).Answer(reply); string(got) != want {
		t.Errorf("got %s", got)
	}
}
