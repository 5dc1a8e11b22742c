package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	jsonschema "github.com/toolfab/toolfab/internal/schema"
)

// A composition is a schema with every schema that its allOf and $ref lead to,
// outermost first. Together they describe one value.
type composition []*node

func (c *converter) compose(n *node) (composition, error) {
	if n.get("$ref") == nil && n.get("allOf") == nil {
		return composition{n}, nil
	} else if c.doc.fatal != nil {
		return nil, c.doc.fatal
	}
	var parts composition
	seen := map[*node]bool{}
	for pending := []*node{n}; len(pending) > 0; {
		part := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[part] {
			continue
		}
		seen[part], parts = true, append(parts, part)
		for _, branch := range slices.Backward(part.get("allOf").all()) {
			pending = append(pending, branch)
		}
		if part.get("$ref").isString() {
			target, err := c.doc.target(part)
			if err != nil {
				return nil, err
			}
			pending = append(pending, target)
		}
	}
	if !slices.ContainsFunc(parts, func(part *node) bool { return part.get("$ref") == nil }) {
		return nil, errors.New("the schema " + n.name + " leads into a loop of references")
	}
	return parts, c.spend(costOfSchema * len(parts))
}

// get returns the outermost value of a keyword.
func (parts composition) get(keyword string) *node {
	for _, part := range parts {
		if value := part.get(keyword); value != nil {
			return value
		}
	}
	return nil
}

// merge converts a schema and its allOf into one set of keywords.
func (c *converter) merge(n *node) (schema, error) {
	parts, err := c.compose(n)
	if err != nil {
		return schema{}, err
	}
	m := merger{converter: c, parts: parts, schema: schema{Object: plainKeywords(parts, c.output)}}
	m.properties()
	m.containers()
	m.unions()
	if parts.get("nullable").isSet() || parts.get("x-nullable").isSet() || c.output {
		m.Object = jsonschema.AllowNull(m.Object)
	}
	return m.schema, cmp.Or(m.err, c.spend(costOfSchema))
}

// A merger adds the keywords that hold schemas, and keeps the first error.
type merger struct {
	*converter
	schema
	parts composition
	err   error
}

func (m *merger) child(n *node) rawjson.Object {
	if m.err != nil {
		return nil
	}
	if n.isFalse() && !m.output {
		return rawjson.Object{{Name: "not", Value: json.RawMessage("{}")}}
	}
	var s schema
	s, m.err = m.nested(n)
	m.refs = append(m.refs, s.refs...)
	return s.Object
}

func (m *merger) set(keyword string, value json.RawMessage) { m.Object = m.With(keyword, value) }

func (m *merger) properties() {
	var names []string
	declared := map[string][]*node{}
	for _, part := range m.parts {
		for _, property := range part.get("properties").all() {
			if declared[property.name] == nil {
				names = append(names, property.name)
			}
			declared[property.name] = append(declared[property.name], property)
		}
	}
	var properties rawjson.Object
	left := map[string]bool{} // out of required
	for _, name := range names {
		if left[name] = slices.ContainsFunc(declared[name], m.hidden); !left[name] {
			properties = append(properties, rawjson.Member{Name: name, Value: m.property(declared[name]).JSON()})
		}
	}
	if names != nil {
		m.set("properties", properties.JSON())
	}
	var required []string
	for _, part := range m.parts {
		for _, name := range part.get("required").texts() {
			if !left[name] && !m.output {
				left[name], required = true, append(required, name)
			}
		}
	}
	if required != nil {
		m.set("required", rawjson.Marshal(required))
	}
	if names != nil && m.Get("type") == nil {
		m.Object = slices.Insert(m.Object, 0, rawjson.Member{Name: "type", Value: rawjson.Quote("object")})
	}
}

// hidden reports whether a property never travels in the converter's direction.
func (m *merger) hidden(property *node) bool {
	parts, _ := m.compose(property) // converting it reports the error
	if m.output {
		return parts.get("writeOnly").isSet()
	}
	return parts.get("readOnly").isSet()
}

// property joins what several parts say about one property.
func (m *merger) property(declarations []*node) rawjson.Object {
	joined := m.child(declarations[0])
	for _, declaration := range declarations[1:] {
		next := m.child(declaration)
		both := func(keyword string) bool { return joined.Get(keyword) != nil && next.Get(keyword) != nil }
		if both("properties") || both("items") || both("anyOf") || both("allOf") || cmp.Or(joined.Text("$ref"), next.Text("$ref")) != "" {
			joined = rawjson.Object{{Name: "allOf", Value: rawjson.Array(joined.JSON(), next.JSON())}}
			continue
		}
		for _, keyword := range next {
			if joined.Get(keyword.Name) == nil || keyword.Name == "enum" && len(keyword.Value) < len(joined.Get("enum")) {
				joined = joined.With(keyword.Name, keyword.Value)
			}
		}
	}
	return joined
}

func (m *merger) containers() {
	items, tuple := m.parts.get("items"), m.parts.get("prefixItems")
	if items.isArray() {
		items, tuple = nil, items
	}
	if len(tuple.all()) > 0 {
		m.set("prefixItems", m.list(tuple.all()))
	}
	if items != nil || is(m.Object, "array") { // some model APIs refuse an array with no items
		m.set("items", m.child(items).JSON())
	}
	switch extra := m.parts.get("additionalProperties"); {
	case extra.isObject():
		m.set("additionalProperties", m.child(extra).JSON())
	case extra.isTrue() || m.parts.get("patternProperties") != nil:
		m.set("additionalProperties", json.RawMessage("true"))
	case extra.isFalse() && !m.output && m.parts.get("oneOf") == nil && m.parts.get("anyOf") == nil:
		m.set("additionalProperties", extra.compact())
	}
}

func (m *merger) list(schemas []*node) json.RawMessage {
	converted := make([]json.RawMessage, len(schemas))
	for i, n := range schemas {
		converted[i] = m.child(n).JSON()
	}
	return rawjson.Array(converted...)
}

// unions writes oneOf as anyOf, since the branches in real documents overlap,
// and a validator that knows no discriminator would refuse good values.
func (m *merger) unions() {
	var further []json.RawMessage
	for _, part := range m.parts {
		for _, keyword := range []string{"oneOf", "anyOf"} {
			choices := part.get(keyword).all()
			switch {
			case len(choices) == 0 || slices.ContainsFunc(choices, m.chosen):
			case m.Get("anyOf") == nil:
				m.set("anyOf", m.list(choices))
			default:
				further = append(further, rawjson.Object{{Name: "anyOf", Value: m.list(choices)}}.JSON())
			}
		}
	}
	if further != nil {
		m.set("allOf", rawjson.Array(further...))
	}
}

// chosen reports whether a branch is the schema being converted, as when a Cat
// is allOf a Pet that is oneOf Cat and Dog.
func (m *merger) chosen(branch *node) bool {
	target, _ := m.doc.resolve(branch)
	return slices.Contains(m.parts, target)
}
