package modelapi_test

import (
	"encoding/json"
	"flag"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/modelrules"
)

func TestMain(m *testing.M) {
	// The same cases in every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

type fataler interface{ Fatalf(string, ...any) }

func named(t fataler, name string) modelapi.Format {
	f, err := modelapi.Named(name)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return f
}

func toolWith(name, input string) *service.Tool {
	return service.NewTool(service.Definition{Name: name, InputSchema: json.RawMessage(input)})
}

func mustAccept(t fataler, of, value json.RawMessage) {
	compiled, err := schema.Compile(of)
	if err == nil {
		err = compiled.Validate(value)
	}
	if err != nil {
		t.Fatalf("%v\nschema: %s\nvalue: %s", err, of, value)
	}
}

func TestExportMeetsTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tools []*service.Tool
		for _, name := range rapid.SliceOfN(awkwardName(), 1, 5).Draw(t, "tools") {
			tools = append(tools, toolWith(name, string(rawjson.Marshal((&generator{t, object{}}).root().schema))))
		}
		for _, name := range modelapi.Names()[1:] {
			if _, err := modelrules.Check(name, named(t, name).Export(tools)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// Whatever the tool accepts, a model can write under the exported schema, and
// the tool then gets it back unchanged.
func TestArgumentsSurviveTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := (&generator{t, object{}}).root()
		original, want := rawjson.Marshal(s.schema), rawjson.Marshal(s.value)
		mustAccept(t, original, want)
		for _, name := range []string{"openai", "openai-strict", "anthropic-strict", "gemini", "langchain"} {
			f := named(t, name)
			converted := f.Convert([]*service.Tool{toolWith("t", string(original))}, nil)
			d, _ := modelrules.Read(name, f.Definitions(converted)[0])

			written := renameFor(converted[0], original, s.value.(object))
			if d.Strict {
				defs, _ := d.Schema["$defs"].(object)
				var ok bool
				if written, ok = write(d.Schema, defs, written); !ok {
					t.Fatalf("%s: %s cannot be written under %s", name, want, rawjson.Marshal(d.Schema))
				}
			}
			mustAccept(t, rawjson.Marshal(d.Schema), rawjson.Marshal(written))
			got, err := converted[0].Restore(rawjson.Marshal(written))
			if err != nil {
				t.Fatal(err)
			}
			mustAccept(t, rawjson.Marshal(object{"const": want}), got)
		}
	})
}

// renameFor gives arguments the names that a model sees, which are in the same
// order as under a rule that renames nothing.
func renameFor(converted *modelapi.Tool, original json.RawMessage, value object) any {
	shown, _ := rawjson.Parse(converted.Schema())
	kept, _ := rawjson.Parse(modelapi.NewSchema(original, modelapi.NameRule{Extra: ".-$[] 名前住所"}).JSON())
	renamed := object{}
	for name, inner := range value {
		alone := modelapi.NameRule{Extra: ".-$[] 名前住所"}.Assign([]string{name}, nil)[0]
		i := slices.IndexFunc(kept.Object("properties"), func(m rawjson.Member) bool { return m.Name == alone })
		renamed[shown.Object("properties")[i].Name] = inner
	}
	return renamed
}

func FuzzAnySchemaExports(f *testing.F) {
	for _, seed := range []string{
		`{"$ref":"#"}`, `true`, `{"type":"string"}`, `{"properties":{"":{"$ref":"#/properties/"}}}`,
		`{"properties":{"a":{"allOf":[{"$ref":"#"},{"required":["b"]}]},"c":{"anyOf":[{"$ref":"#/properties/c"}]}}}`,
		`{"properties":{"a":{"type":["array","string","file"],"items":[true],"required":true,"nullable":true}},"required":["z",1]}`,
		`{"properties":{"a":{"minimum":1,"exclusiveMinimum":true,"$ref":"other.json"},"b":{"enum":[{}]},"c":false,"d":{"items":7}}}`,
	} {
		f.Add(seed, `{"a":"[1]","c":null}`)
	}
	f.Fuzz(func(t *testing.T, input, args string) {
		var decoded any
		if rawjson.Check([]byte(input), 200) != nil || json.Unmarshal([]byte(input), &decoded) != nil {
			return
		}
		for _, name := range modelapi.Names()[1:] {
			f := named(t, name)
			converted := f.Convert([]*service.Tool{toolWith("t", input)}, nil)
			if _, err := modelrules.Check(name, f.Definitions(converted)); err != nil {
				t.Fatal(err)
			}
			if restored, err := converted[0].Restore([]byte(args)); err == nil && !json.Valid(restored) {
				t.Fatalf("restored %s", restored)
			}
		}
	})
}
