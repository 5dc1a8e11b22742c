package schema

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// This file gives command-line and query text the JSON types that a tool's
// schema asks for. It tolerates any schema, and validates nothing but types.

// A Coercer is a JSON Schema as seen through $ref, allOf, anyOf and oneOf. The
// zero value takes any names, as strings.
type Coercer struct {
	doc   *document
	parts []part
}

// A part is one of the schema objects that apply, or may apply, to a value.
type part struct {
	rawjson.Object
	// optional marks one of several alternatives.
	optional bool
}

// A document is the whole schema, within which references resolve.
type document struct {
	root json.RawMessage
	// objects holds those that references pass through, by pointer.
	objects map[string]rawjson.Object
}

// NewCoercer reads a schema, which may be nil. It is not for concurrent use.
func NewCoercer(schema json.RawMessage) Coercer {
	doc := &document{root: schema, objects: map[string]rawjson.Object{}}
	return doc.schema(schema)
}

// maxNesting bounds how far the combinators of one value are followed.
const maxNesting = 32

func (d *document) schema(raws ...json.RawMessage) Coercer {
	s, followed := Coercer{doc: d}, map[string]bool{}
	var add func(raw json.RawMessage, optional bool, depth int)
	add = func(raw json.RawMessage, optional bool, depth int) {
		object, err := rawjson.Parse(raw)
		if err != nil || depth > maxNesting {
			return
		}
		s.parts = append(s.parts, part{object, optional})
		if ref := object.Text("$ref"); ref != "" && !followed[ref] {
			followed[ref] = true
			add(d.resolve(ref), optional, depth+1)
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			for _, branch := range elements(object.Get(keyword)) {
				add(branch, optional || keyword != "allOf", depth+1)
			}
		}
	}
	for _, raw := range raws {
		add(raw, false, 0)
	}
	return s
}

func (d *document) resolve(ref string) json.RawMessage {
	fragment, local := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(fragment)
	if !local || err != nil {
		return nil
	}
	value, at := d.root, ""
	for token := range jsontext.Pointer(pointer).Tokens() {
		if rawjson.IsObject(value) {
			if d.objects[at] == nil {
				d.objects[at], _ = rawjson.Parse(value)
			}
			value = d.objects[at].Get(token)
		} else if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(elements(value)) {
			value = elements(value)[i]
		} else {
			return nil
		}
		at += "\x00" + token
	}
	return value
}

func elements(raw json.RawMessage) []json.RawMessage {
	if raw == nil {
		return nil
	}
	values, _ := rawjson.Elements(raw)
	return values
}

// texts reads a string or a list of strings.
func texts(raw json.RawMessage) []string {
	var out []string
	for _, value := range append(elements(raw), raw) {
		if text, ok := rawjson.Unquote(value); ok {
			out = append(out, text)
		}
	}
	return out
}

// Keyword returns the first value that the schema has for a keyword, or nil.
func (s Coercer) Keyword(name string) json.RawMessage {
	for _, p := range s.parts {
		if value := p.Get(name); value != nil {
			return value
		}
	}
	return nil
}

// Types lists the JSON types that the schema names or implies, in its order.
func (s Coercer) Types() []string {
	var types []string
	for _, p := range s.parts {
		for _, name := range p.types() {
			if !slices.Contains(types, name) {
				types = append(types, name)
			}
		}
	}
	return types
}

func (p part) types() []string {
	types := texts(p.Get("type"))
	switch {
	case types != nil:
	case p.Get("properties") != nil:
		types = []string{"object"}
	case p.Get("items") != nil:
		types = []string{"array"}
	default:
		for _, choice := range p.choices() {
			types = append(types, typeOf(choice))
		}
	}
	if p.True("nullable") {
		types = append(types, "null")
	}
	return types
}

func typeOf(value json.RawMessage) string {
	if name := rawjson.TypeOf(value); name != "number" || strings.ContainsAny(string(value), ".eE") {
		return name
	}
	return "integer"
}

func (p part) choices() []json.RawMessage {
	if value := p.Get("const"); value != nil {
		return []json.RawMessage{value}
	}
	return elements(p.Get("enum"))
}

// Choices lists the values of enum and const, as someone would type them.
func (s Coercer) Choices() []string {
	var choices []string
	for _, p := range s.parts {
		for _, value := range p.choices() {
			text, ok := rawjson.Unquote(value)
			if !ok {
				text = string(value)
			}
			choices = append(choices, text)
		}
	}
	return choices
}

// Items is the schema of an array's elements.
func (s Coercer) Items() Coercer { return s.doc.schema(s.Keyword("items")) }

// A Param is a named property of an object.
type Param struct {
	Name     string
	Required bool
	Coercer
}

// Params lists an object's properties in the schema's order.
func (s Coercer) Params() []Param {
	var names []string
	schemas, required := map[string][]json.RawMessage{}, map[string]bool{}
	for _, p := range s.parts {
		for _, m := range p.Object.Object("properties") {
			if schemas[m.Name] == nil {
				names = append(names, m.Name)
			}
			schemas[m.Name] = append(schemas[m.Name], m.Value)
		}
		for _, name := range texts(p.Get("required")) {
			required[name] = required[name] || !p.optional
		}
	}
	params := make([]Param, len(names))
	for i, name := range names {
		schema := s.doc.schema(schemas[name]...)
		// Older drafts put required on the property itself.
		params[i] = Param{name, required[name] || string(schema.Keyword("required")) == "true", schema}
	}
	return params
}

// Property is the schema of one of an object's properties, named in it or not.
func (s Coercer) Property(name string) Coercer {
	var schemas []json.RawMessage
	for _, p := range s.parts {
		if schema := p.Object.Object("properties").Get(name); schema != nil {
			schemas = append(schemas, schema)
		}
	}
	if schemas == nil {
		schemas = append(schemas, s.Keyword("additionalProperties"))
	}
	return s.doc.schema(schemas...)
}
