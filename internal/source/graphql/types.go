package graphql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	jsonschema "github.com/toolfab/toolfab/internal/schema"
)

// types writes GraphQL's input types as JSON Schema.
type types struct {
	schema  *ast.Schema
	scalars map[string]rawjson.Object
	objects map[string]rawjson.Object // converted input objects
}

func newTypes(schema *ast.Schema, scalars map[string]json.RawMessage) (*types, error) {
	t := &types{schema, map[string]rawjson.Object{}, map[string]rawjson.Object{}}
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		if def := schema.Types[name]; def == nil || def.Kind != ast.Scalar {
			return nil, fmt.Errorf("scalars: the schema has no scalar %q%s", name, names.Hint(name, slices.Sorted(maps.Keys(schema.Types))))
		}
		raw := scalars[name]
		if !rawjson.IsObject(raw) {
			raw = rawjson.Object{{Name: "type", Value: raw}}.JSON()
		}
		if _, err := jsonschema.Compile(raw); err != nil {
			return nil, fmt.Errorf("scalars.%s: %w", name, err)
		}
		t.scalars[name], _ = rawjson.Parse(raw)
	}
	return t, nil
}

// jsonType is the JSON type of a built-in scalar, and empty for any other.
func jsonType(name string) string {
	switch name {
	case "String", "ID":
		return "string"
	case "Int":
		return "integer"
	case "Float":
		return "number"
	case "Boolean":
		return "boolean"
	}
	return ""
}

// input is the self-contained schema of an operation's variables. Their own
// input objects stand in place, and the ones inside those under $defs.
func (t *types) input(variables ast.ArgumentDefinitionList) json.RawMessage {
	var fields ast.FieldList
	for _, v := range variables {
		fields = append(fields, &ast.FieldDefinition{Name: v.Name, Description: v.Description, Type: v.Type, DefaultValue: v.DefaultValue})
	}
	root := t.object(fields, true)
	var defs rawjson.Object
	seen := map[string]bool{}
	for pending := t.inner(fields); len(pending) > 0; pending = pending[1:] {
		for _, def := range t.inner(pending[0].Fields) {
			if !seen[def.Name] {
				seen[def.Name], pending = true, append(pending, def)
				defs = append(defs, rawjson.Member{Name: def.Name, Value: t.inputObject(def).JSON()})
			}
		}
	}
	if defs != nil {
		root = root.With("$defs", defs.JSON())
	}
	return root.JSON()
}

// inner lists the input objects that are the types of fields.
func (t *types) inner(fields ast.FieldList) (defs []*ast.Definition) {
	for _, f := range fields {
		if def := t.schema.Types[f.Type.Name()]; def.Kind == ast.InputObject {
			defs = append(defs, def)
		}
	}
	return defs
}

func (t *types) inputObject(def *ast.Definition) rawjson.Object {
	if t.objects[def.Name] == nil {
		s := withDescription(t.object(def.Fields, false), def.Description)
		if def.Directives.ForName("oneOf") != nil {
			s = s.With("minProperties", json.RawMessage("1")).With("maxProperties", json.RawMessage("1"))
		}
		t.objects[def.Name] = s
	}
	return t.objects[def.Name]
}

func (t *types) object(fields ast.FieldList, inPlace bool) rawjson.Object {
	var properties rawjson.Object
	var required []string
	for _, f := range fields {
		s := withDescription(t.value(f.Type, inPlace), f.Description)
		if f.DefaultValue != nil {
			s = s.With("default", literal(f.DefaultValue))
		} else if f.Type.NonNull {
			required = append(required, f.Name)
		}
		properties = append(properties, rawjson.Member{Name: f.Name, Value: s.JSON()})
	}
	s := typed("object").With("properties", properties.JSON())
	if required != nil {
		s = s.With("required", rawjson.Marshal(required))
	}
	return s.With("additionalProperties", json.RawMessage("false"))
}

func (t *types) value(of *ast.Type, inPlace bool) (s rawjson.Object) {
	switch def := t.schema.Types[of.NamedType]; {
	case of.Elem != nil:
		s = typed("array").With("items", t.value(of.Elem, inPlace).JSON())
	case def.Kind == ast.InputObject && inPlace:
		s = t.inputObject(def)
	case def.Kind == ast.InputObject:
		s = rawjson.Object{{Name: "$ref", Value: rawjson.Quote("#/$defs/" + def.Name)}}
	case def.Kind == ast.Enum:
		var names []string
		for _, value := range def.EnumValues {
			names = append(names, value.Name)
		}
		s = typed("string").With("enum", rawjson.Marshal(names))
	case t.scalars[def.Name] != nil:
		s = t.scalars[def.Name]
	case def.Name == "ID":
		s = rawjson.Object{{Name: "type", Value: json.RawMessage(`["string","integer"]`)}}
	case builtIn(def.Name):
		s = typed(jsonType(def.Name))
	default:
		s = withDescription(typed("string"), cmp.Or(def.Description, def.Name))
	}
	if of.NonNull {
		return s
	}
	return jsonschema.AllowNull(s)
}

func typed(name string) rawjson.Object {
	return rawjson.Object{{Name: "type", Value: rawjson.Quote(name)}}
}

func withDescription(s rawjson.Object, text string) rawjson.Object {
	if text == "" {
		return s
	}
	return s.With("description", rawjson.Quote(text))
}

// literal writes a constant as JSON, keeping the digits of its numbers.
func literal(v *ast.Value) json.RawMessage {
	var items []json.RawMessage
	var members rawjson.Object
	for _, child := range v.Children {
		value := literal(child.Value)
		items, members = append(items, value), members.With(child.Name, value)
	}
	switch v.Kind {
	case ast.IntValue, ast.FloatValue, ast.BooleanValue, ast.NullValue:
		return json.RawMessage(v.Raw)
	case ast.ListValue:
		return rawjson.Array(items...)
	case ast.ObjectValue:
		return members.JSON()
	}
	return rawjson.Quote(v.Raw)
}
