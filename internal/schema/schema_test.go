package schema_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

func TestMain(m *testing.M) {
	// The same cases in every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func compile(t *testing.T, text string) *schema.Schema {
	t.Helper()
	s, err := schema.Compile(json.RawMessage(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestErrorsNameTheField(t *testing.T) {
	s := compile(t, `{"type":"object","additionalProperties":false,"$defs":{"p":{"properties":{"x":{"type":"integer"}}}},"properties":{
		"host":{"enum":["r1","r2"]}, "name":{"type":"string","pattern":"^a","maxLength":2},
		"id":{"type":"integer","maximum":9007199254740992}, "exact":{"anyOf":[{"const":9007199254740993}]},
		"price":{"multipleOf":0.01}, "both":{"const":"long","enum":["a","long"]}, "point":{"$ref":"#/$defs/p"}, "merged":{"allOf":[{"$ref":"#/$defs/p"}]},
		"rows":{"items":{"required":["k"],"properties":{"k":{"type":["string","null"]}}}}}}`)
	for args, want := range map[string]string{
		``: "", `null`: "", `{"both":"long"}`: "", `{"name":"aé","price":19.99,"exact":9007199254740993,"id":9007199254740992}`: "",
		`{"host":"r3"}`:               `host: must be one of ["r1","r2"]`,
		`{"hots":"r1"}`:               "hots: unknown field. Did you mean: host",
		`{"name":"b"}`:                "name: must match the pattern ^a",
		`{"name":"abc"}`:              "name: has 3 characters, and must have at most 2",
		`{"id":9007199254740993}`:     "id: must be at most 9007199254740992",
		`{"exact":9007199254740992}`:  "exact: matches none of the allowed forms",
		`{"id":1.5}`:                  "id: must be an integer, not 1.5",
		`{"id":1e999999}`:             "id: the number has too many digits",
		`{"point":{"x":"1"}}`:         "point.x: must be an integer, not a string",
		`{"merged":{"x":"1"}}`:        "merged.x: type:",
		`{"rows":[{"k":null},{}]}`:    "rows[1].k: is required",
		`{"rows":[{"k":1}]}`:          "rows[0].k: must be a string or null, not a number",
		`{"host":"r1","host":"evil"}`: "invalid JSON",
		`[]`:                          "must be an object, not an array",
	} {
		err := s.Validate(json.RawMessage(args))
		if (err == nil) != (want == "") || (err != nil && !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestComplete(t *testing.T) {
	s := compile(t, `{"properties":{"n":{"type":"integer"},"d":{"default":"x"},"rows":{"items":{"properties":{"k":{"default":1}}}}}}`)
	got, err := s.Complete(json.RawMessage(`{"rows":[{},{"k":2}],"n":5.0,"other":1.0}`))
	if want := `{"rows":[{"k":1},{"k":2}],"n":5,"other":1.0,"d":"x"}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := s.Complete(json.RawMessage(`{"N":"unchecked"}`)); err == nil {
		t.Errorf("got %s", got)
	}
}

func TestBadSchemasAreRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the reference was fetched") }))
	defer server.Close()
	for text, want := range map[string]string{
		`{"$ref":"` + server.URL + `"}`:       "never fetched",
		`{"properties":{"a":{"type":"str"}}}`: `a: type: "str" is not one of`,
		`{"pattern":"(?=a)"}`:                 "pattern",
		`{"multipleOf":0}`:                    "more than 0",
		`{`:                                   "invalid schema",
	} {
		if _, err := schema.Compile(json.RawMessage(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func drawSchema(t *rapid.T, depth int) string {
	options := []string{
		`"type":"integer"`, `"type":["string","null"]`, `"type":"object"`, `"enum":[1,"a",[1.0]]`, `"const":{"a":1}`, `"minimum":1`,
		`"exclusiveMaximum":2`, `"multipleOf":2`, `"minLength":2`, `"pattern":"^a"`, `"maxItems":1`, `"required":["a"]`,
		`"uniqueItems":true`, `"additionalProperties":false`, `"patternProperties":{"^b":true}`, `"prefixItems":[true]`,
	}
	if depth > 0 {
		options = append(options, `"items":%s`, `"properties":{"a":%s}`, `"additionalProperties":%s`, `"not":%s`)
	}
	keyword := func(option string) string { return strings.Split(option, ":")[0] }
	picked := rapid.SliceOfNDistinct(rapid.SampledFrom(options), 0, 3, keyword).Draw(t, "keywords")
	for i, option := range picked {
		if strings.Contains(option, "%s") {
			picked[i] = fmt.Sprintf(option, drawSchema(t, depth-1))
		}
	}
	return "{" + strings.Join(picked, ",") + "}"
}

func TestAgreesWithTheFullValidator(t *testing.T) {
	leaves := []string{`1`, `2.0`, `1.5`, `"a"`, `"\u0061"`, `"éb"`, `null`, `true`, `[]`, `{}`}
	rapid.Check(t, func(t *rapid.T) {
		text := drawSchema(t, 2)
		ours, err := schema.Compile(json.RawMessage(`{"items":` + text + `}`))
		var parsed jsonschema.Schema
		if err != nil || json.Unmarshal([]byte(text), &parsed) != nil {
			t.Fatal(err)
		}
		theirs, _ := parsed.Resolve(nil)
		for _, shape := range []string{`%s`, `[%s]`, `[1,%s]`, `{"a":%s}`, `{"b":%s}`, `{"a":[%s],"c":1}`} {
			for _, leaf := range leaves {
				raw := fmt.Appendf(nil, shape, leaf)
				var value any
				if err := json.Unmarshal(raw, &value); err != nil {
					t.Fatal(err)
				}
				if got, want := ours.Validate(rawjson.Array(raw)), theirs.Validate(value); (got == nil) != (want == nil) {
					t.Fatalf("%s under %s: got %v, want %v", raw, text, got, want)
				}
			}
		}
	})
}

func FuzzComplete(f *testing.F) {
	f.Add(`{"properties":{"a":{"type":"integer","minimum":0},"b":{"default":[]}}}`, ` {"a" : 1e2} `)
	f.Add(`{"$ref":"#"}`, `{}`)
	f.Add(`{"$ref":"#/$defs/a","$defs":{"a":{"items":{"anyOf":[{"$ref":"#/$defs/a"},{"type":"null"}]},"type":"array"}}}`, `[[null,[]]]`)
	f.Add(`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"type":"null"}]}}}`, `1`)
	f.Add(`{"allOf":[{"$ref":"#"}]}`, `{}`)
	f.Add(`{"properties":null,"items":null,"enum":null}`, `[1]`)
	f.Fuzz(func(t *testing.T, text, args string) {
		s, err := schema.Compile(json.RawMessage(text))
		if err != nil {
			return
		}
		completed, err := s.Complete(json.RawMessage(args))
		if err == nil && (s.Validate(json.RawMessage(args)) != nil || !json.Valid(completed)) {
			t.Fatalf("got %s, %v", completed, err)
		}
	})
}
