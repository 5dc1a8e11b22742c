package schema

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func TestSpecValue(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{`{"type":"integer"}`, "9007199254740993", "9007199254740993"},
		{`{"type":"integer"}`, "+007", "7"},
		{`{"type":"integer"}`, "1.5", "expected an integer"},
		{`{"type":"integer"}`, "", "expected an integer"},
		{`{"type":"number"}`, "-.50e3", "-0.50e3"},
		{`{"type":"number"}`, "NaN", "expected a number"},
		{`{"type":"number"}`, "1,5", "expected a number"},
		{`{"type":"boolean"}`, "YES", "true"},
		{`{"type":"boolean"}`, "0", "false"},
		{`{"type":"array"}`, "[1,\n 2]", "[1,2]"},
		{`{"type":"array"}`, `{"a":1}`, "expected a JSON array"},
		{`{"type":"object"}`, `{"a":1,"a":2}`, "expected a JSON object"},
		{`{"type":"string"}`, "007", `"007"`},
		{`{"type":["integer","string"]}`, "007", `"007"`},
		{`{"type":["string","null"]}`, "null", `"null"`},
		{`{"type":["string","array"]}`, `["a"]`, `["a"]`},
		{`{"type":["boolean","integer"]}`, "1", "1"},
		{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, "5", "5"},
		{`{"anyOf":[{"type":"integer"},{"type":"null"}]}`, "null", "null"},
		{`{"oneOf":[{"type":"string","const":"auto"},{"type":"integer"}]}`, "5", "5"},
		{`{"oneOf":[{"type":"string","const":"auto"},{"type":"integer"}]}`, "auto", `"auto"`},
		{`{"allOf":[{"$ref":"#/$defs/a~1b"}],"$defs":{"a/b":{"enum":[1,2]}}}`, "2", "2"},
		{`{"anyOf":[{"$ref":"#"},{"$ref":"#/anyOf/2"},{"type":"boolean"}]}`, "no", "false"},
		{`true`, "3", `"3"`},
		{``, "3", `"3"`},
	} {
		value, err := NewOutline(json.RawMessage(c.schema)).Value(c.text)
		if err == nil && string(value) != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q as %s = %s, %v; want %s", c.text, c.schema, value, err, c.want)
		}
	}
}

func TestValues(t *testing.T) {
	list := NewOutline(json.RawMessage(`{"type":"array","items":{"type":"integer"}}`))
	for texts, want := range map[string]string{"1": "[1]", "1 2": "[1,2]", "[3]": "[3]"} {
		if got, err := list.Values(strings.Fields(texts)); string(got) != want {
			t.Errorf("%s: got %s, %v", texts, got, err)
		}
	}
}

func TestSpecArguments(t *testing.T) {
	s := NewOutline(json.RawMessage(`{"required":["query","page"],"additionalProperties":{"type":"boolean"},
		"properties":{"query":{"type":"string"},"page":{},"old":{"required":true}},
		"anyOf":[{"properties":{"limit":{"type":"integer"}},"required":["limit"]}]}`))
	args, err := s.Arguments(nil, []string{`{"query": "hello", "limit": 5}`, "limit=10", "extra=no", "query=a=b"})
	if got := string(args.JSON()); err != nil || got != `{"query":"a=b","limit":10,"extra":false}` {
		t.Errorf("got %s, %v", got, err)
	}
	if got := s.Missing(nil); !slices.Equal(got, []string{"query", "page", "old"}) {
		t.Errorf("missing %q", got)
	}
	for word, want := range map[string]string{
		"limit=many": `argument limit: expected an integer, got "many"`,
		"limit":      "expected key=value",
		`{"a": }`:    "invalid JSON",
	} {
		if _, err := s.Arguments(nil, []string{word}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", word, err)
		}
	}
}

func FuzzValue(f *testing.F) {
	f.Add(`{"type":["number","array","null"]}`, "-01.e5")
	f.Add(`{"$ref":"#/properties/a","properties":{"a":{"$ref":"#"}}}`, "[1]")
	f.Fuzz(func(t *testing.T, schema, text string) {
		s := NewOutline(json.RawMessage(schema))
		s.Params()
		value, err := s.Value(text)
		if err != nil {
			return
		}
		kind := typeOf(value)
		asked := slices.Contains(s.Types(), kind) || kind == "integer" && slices.Contains(s.Types(), "number")
		if !json.Valid(value) || !asked && string(value) != string(rawjson.Quote(text)) {
			t.Errorf("%q became %q", text, value)
		}
	})
}

// A union of recursive branches must not double its parts at each level.
func TestOneOutlineServesDeepConcurrentCalls(t *testing.T) {
	const branch = `{"properties":{"next":{"$ref":"#"},"n":{"type":"integer"}}}`
	s := NewOutline(json.RawMessage(`{"anyOf":[` + branch + "," + branch + "]}"))
	nest := func(n string) string {
		return strings.Repeat(`{"next":`, 100) + `{"n":` + n + strings.Repeat("}", 101)
	}
	var calls sync.WaitGroup
	for given, want := range map[string]string{"5.0": "5", `"-7"`: "-7", "1e3": "1000", "1.5": "1.5", `"07"`: `"07"`, "1e999": "1e999"} {
		calls.Go(func() {
			if got := s.PlainIntegers(json.RawMessage(nest(given))); string(got) != nest(want) {
				t.Errorf("%s became %s", given, got)
			}
		})
	}
	calls.Wait()
}
