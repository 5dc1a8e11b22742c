package inventory

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

var update = flag.Bool("update", false, "rewrite docs/inventory.schema.json")

const schemaPath = "../../docs/inventory.schema.json"

// schemaOf describes what the decoder takes for a type.
func schemaOf(t reflect.Type, f field) *jsonschema.Schema {
	variable := &jsonschema.Schema{Type: "string", Pattern: `\$\{`}
	switch kind := t.Kind(); {
	case isRaw(t):
		return &jsonschema.Schema{}
	case t == reflect.TypeFor[Hints]():
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{structSchema(t), schemaOf(reflect.TypeFor[[]string](), field{enum: keysWith(fieldsOf(t), "")})}}
	case t == reflect.TypeFor[Sandbox]():
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{structSchema(t), {Type: "boolean"}, variable}}
	case isDuration(t):
		return &jsonschema.Schema{Types: []string{"string", "number"}, Description: "A time such as 30s, 5m or 7d."}
	case isSize(t):
		return &jsonschema.Schema{Types: []string{"string", "integer"}, Description: "A size such as 4096, 512KiB or 16MB."}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), f)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), f)}
	case kind == reflect.Slice:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "array", Items: schemaOf(t.Elem(), f)}, schemaOf(t.Elem(), f)}}
	case kind == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem(), f)}
	case kind == reflect.Struct:
		return structSchema(t)
	case kind == reflect.Bool:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "boolean"}, variable}}
	case kind == reflect.Float64:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "number"}, variable}}
	case kind != reflect.String:
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "integer"}, variable}}
	case len(f.enum) > 0:
		choices := &jsonschema.Schema{}
		for _, choice := range f.enum {
			choices.Enum = append(choices.Enum, choice)
		}
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{choices, variable}}
	}
	return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
}

func structSchema(t reflect.Type) *jsonschema.Schema {
	fields := fieldsOf(t)
	s := &jsonschema.Schema{
		Type: "object", Properties: map[string]*jsonschema.Schema{}, PropertyOrder: keysWith(fields, ""),
		Required: keysWith(fields, "required"), AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for _, f := range fields {
		s.Properties[f.key] = schemaOf(f.typ, f)
	}
	for _, key := range keysWith(fields, "kind") {
		s.OneOf = append(s.OneOf, &jsonschema.Schema{Required: []string{key}})
	}
	return s
}

func inventorySchema() *jsonschema.Schema {
	s := structSchema(reflect.TypeFor[Inventory]())
	s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", "Toolfab inventory"
	return s
}

func TestSchemaIsCurrent(t *testing.T) {
	want, err := json.MarshalIndent(inventorySchema(), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(schemaPath, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(schemaPath); !bytes.Equal(bytes.ReplaceAll(got, []byte("\r"), nil), want) {
		t.Error("docs/inventory.schema.json is stale: run go test ./internal/inventory -run TestSchema -update")
	}
}
