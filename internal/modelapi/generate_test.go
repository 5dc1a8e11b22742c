package modelapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

type object = map[string]any

// A sample is a schema with a value that it accepts.
type sample struct {
	schema object
	value  any
}

func awkwardName() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.SampledFrom([]string{"a", "A", "a.b", "a_b", "a b", "$top", "_top", "9lives", "名前", "住所", "type", "filter[id]", strings.Repeat("n", 70), strings.Repeat("n", 71)}),
		rapid.StringMatching(`[a-z._ -]{1,4}`))
}

// A generator draws samples, and collects the definitions that they refer to.
type generator struct {
	t    *rapid.T
	defs object
}

func (g *generator) root() sample {
	s := g.object(2)
	switch rapid.IntRange(0, 3).Draw(g.t, "root") {
	case 0:
		if slices.Contains(slices.Collect(maps.Values(s.value.(object))), nil) {
			break // a union makes each argument optional, and so its null an absence
		}
		s.schema = object{"type": "object", "oneOf": []any{s.schema, object{"properties": object{"other": object{"type": "string"}}, "required": []string{"other"}}}}
	case 1:
		s.schema = object{"allOf": []any{g.refer(s.schema), object{"description": "More."}}}
	}
	s.schema["$defs"] = g.defs
	return s
}

func (g *generator) refer(schema object) object {
	name := fmt.Sprintf("def %d", len(g.defs))
	g.defs[name] = schema
	return object{"$ref": "#/$defs/" + strings.ReplaceAll(name, " ", "%20"), "description": "A reference."}
}

func (g *generator) object(depth int) sample {
	properties, value, required := object{}, object{}, []string{}
	for _, name := range rapid.SliceOfNDistinct(awkwardName(), 0, 4, rapid.ID).Draw(g.t, "names") {
		inner := g.any(depth - 1)
		properties[name] = inner.schema
		switch rapid.IntRange(0, 2).Draw(g.t, "presence") {
		case 0:
			value[name], required = inner.value, append(required, name)
		case 1:
			if inner.value != nil { // OpenAI's strict mode cannot tell it from absence
				value[name] = inner.value
			}
		}
	}
	return sample{object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}, value}
}

func (g *generator) any(depth int) sample {
	leaves := []sample{
		{object{"type": "string", "minLength": 1, "format": "uri", "default": "x"}, `{"looks":"like JSON"}`},
		{object{"type": "integer", "minimum": 1}, json.Number("9007199254740993")},
		{object{"type": []string{"boolean", "null"}}, nil},
		{object{"enum": []any{"a", 1, nil}}, "a"},
		{object{"const": true}, true},
		{object{"type": "array"}, []any{"x", object{"k": nil}}},
		{object{"type": "array", "prefixItems": []any{object{"type": "string"}}}, []any{"x", true}},
		{object{"type": "object", "additionalProperties": object{"type": "string"}}, object{"a b": "c"}},
		{object{}, object{"free": []any{nil}}},
		{object{"$ref": "#/$defs/tree"}, object{"children": []any{object{"children": []any{}}, object{}}}},
	}
	g.defs["tree"] = object{"type": "object", "properties": object{"children": object{"type": "array", "items": object{"$ref": "#/$defs/tree"}}}}
	kind := rapid.IntRange(0, 5).Draw(g.t, "kind")
	if depth <= 0 || kind == 0 {
		return rapid.SampledFrom(leaves).Draw(g.t, "leaf")
	}
	if kind == 1 {
		return g.object(depth)
	}
	inner := g.any(depth - 1)
	switch kind {
	case 2:
		return sample{object{"type": "array", "items": inner.schema, "minItems": 2}, []any{inner.value, inner.value}}
	case 3:
		return sample{g.refer(inner.schema), inner.value}
	case 4:
		return sample{object{"anyOf": []any{inner.schema, object{"type": "number"}}}, inner.value}
	}
	return sample{object{"allOf": []any{inner.schema}, "title": "Wrapped"}, inner.value}
}

// write is the model: it writes a value as a strict schema demands. It reports
// false if the schema leaves no way to.
func write(schema, defs object, value any) (any, bool) {
	if ref, ok := schema["$ref"].(string); ok {
		return write(defs[strings.TrimPrefix(ref, "#/$defs/")].(object), defs, value)
	}
	if branches, ok := schema["anyOf"].([]any); ok {
		for _, branch := range branches {
			if written, ok := write(branch.(object), defs, value); ok {
				return written, true
			}
		}
		return nil, false
	}
	description, _ := schema["description"].(string)
	switch value.(type) {
	case object, []any:
		if strings.Contains(description, "written as a string") && schema["type"] == "string" {
			text, _ := json.Marshal(value)
			return string(text), true
		}
	}
	switch value := value.(type) {
	case object:
		return writeObject(schema, defs, value)
	case []any:
		items, ok := schema["items"].(object)
		written := make([]any, len(value))
		for i := 0; ok && i < len(value); i++ {
			written[i], ok = write(items, defs, value[i])
		}
		return written, ok
	case string:
		return value, schema["type"] == "string"
	case bool:
		return value, schema["type"] == "boolean"
	case nil:
		return nil, schema["type"] == "null"
	}
	return value, schema["type"] == "integer" || schema["type"] == "number"
}

func writeObject(schema, defs, value object) (any, bool) {
	properties, ok := schema["properties"].(object)
	if !ok {
		return nil, false
	}
	written := object{}
	for _, name := range schema["required"].([]any) {
		written[name.(string)] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(value)) {
		inner, declared := properties[name].(object)
		if !declared {
			return nil, false
		}
		if written[name], ok = write(inner, defs, value[name]); !ok {
			return nil, false
		}
	}
	return written, true
}
