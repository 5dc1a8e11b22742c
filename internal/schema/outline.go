package schema

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// An Outline is the schemas that may apply to one value: a schema and all that
// its $ref, allOf, anyOf and oneOf lead to. It tolerates any schema, validates
// nothing, and is safe for concurrent use. The zero value allows anything.
type Outline struct {
	doc   *document
	parts []part
}

// A part is one schema of an outline.
type part struct {
	*subschema
	optional bool // it is one of several alternatives
}

// A subschema is a schema object, split once.
type subschema struct {
	rawjson.Object
	properties rawjson.Object
	ref        json.RawMessage // what $ref points to
	all, any   []json.RawMessage
	walk       int // the last walk that reached it
}

// A document is a whole schema. Its subschemas are read on first use.
type document struct {
	mu         sync.Mutex
	refs       Resolver
	subschemas map[*byte]*subschema // by their first byte
	walk       int
}

// NewOutline reads a schema, which may be nil.
func NewOutline(schema json.RawMessage) Outline {
	doc := &document{refs: Resolver{Root: schema}, subschemas: map[*byte]*subschema{}}
	return doc.outline(schema)
}

// outline visits each subschema once, so references may form a cycle.
func (d *document) outline(schemas ...json.RawMessage) Outline {
	s := Outline{doc: d}
	if d == nil || len(schemas) == 0 {
		return s
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.walk++
	s.add(false, schemas...)
	return s
}

func (s *Outline) add(optional bool, schemas ...json.RawMessage) {
	for _, raw := range schemas {
		if sub := s.doc.subschema(raw); sub != nil && sub.walk != s.doc.walk {
			sub.walk = s.doc.walk
			s.parts = append(s.parts, part{sub, optional})
			s.add(optional, sub.ref)
			s.add(optional, sub.all...)
			s.add(true, sub.any...)
		}
	}
}

func (d *document) subschema(raw json.RawMessage) *subschema {
	if !rawjson.IsObject(raw) {
		return nil
	}
	if d.subschemas[&raw[0]] == nil {
		o := members(raw)
		d.subschemas[&raw[0]] = &subschema{
			Object: o, properties: members(o.Get("properties")), ref: d.refs.Lookup(o.Text("$ref")),
			all: elements(o.Get("allOf")), any: append(elements(o.Get("anyOf")), elements(o.Get("oneOf"))...),
		}
	}
	return d.subschemas[&raw[0]]
}

// below returns the outline of the schemas that child picks from each part.
func (s Outline) below(child func(part) json.RawMessage) Outline {
	var schemas []json.RawMessage
	for _, p := range s.parts {
		if schema := child(p); schema != nil {
			schemas = append(schemas, schema)
		}
	}
	return s.doc.outline(schemas...)
}

// declared is the outline of a property, and empty if no part names it.
func (s Outline) declared(name string) Outline {
	return s.below(func(p part) json.RawMessage { return p.properties.Get(name) })
}

// allItems is the outline of an array's elements under any alternative.
func (s Outline) allItems() Outline {
	return s.below(func(p part) json.RawMessage { return p.Get("items") })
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
func (s Outline) Keyword(name string) json.RawMessage {
	for _, p := range s.parts {
		if value := p.Get(name); value != nil {
			return value
		}
	}
	return nil
}

// Types lists the JSON types that the schema names or implies, in its order.
func (s Outline) Types() []string {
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
func (s Outline) Choices() []string {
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

// Enum lists the values of enum and const, or is nil if an alternative allows
// others besides null.
func (s Outline) Enum() (values []json.RawMessage) {
	for _, p := range s.parts {
		choices := p.choices()
		if choices == nil && p.optional && slices.ContainsFunc(p.types(), func(name string) bool { return name != "null" }) {
			return nil
		}
		values = append(values, choices...)
	}
	return values
}

// Items is the outline of an array's elements under the first alternative that has one.
func (s Outline) Items() Outline { return s.doc.outline(s.Keyword("items")) }

// A Param is a named property of an object.
type Param struct {
	Name     string
	Required bool
	Outline
}

// Params lists an object's properties in the schema's order.
func (s Outline) Params() []Param {
	var names []string
	schemas, required := map[string][]json.RawMessage{}, map[string]bool{}
	for _, p := range s.parts {
		for _, m := range p.properties {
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
		schema := s.doc.outline(schemas[name]...)
		// Older drafts put required on the property itself.
		params[i] = Param{name, required[name] || string(schema.Keyword("required")) == "true", schema}
	}
	return params
}

// Names lists the names of an object's properties.
func (s Outline) Names() (names []string) {
	for _, p := range s.parts {
		for _, m := range p.properties {
			names = append(names, m.Name)
		}
	}
	return names
}

// Declares reports whether an object has a property of this name.
func (s Outline) Declares(name string) bool {
	return slices.ContainsFunc(s.parts, func(p part) bool { return p.properties.Get(name) != nil })
}

// Property is the outline of one of an object's properties, named in it or not.
func (s Outline) Property(name string) Outline {
	if s.Declares(name) {
		return s.declared(name)
	}
	return s.doc.outline(s.Keyword("additionalProperties"))
}

// MayHaveDefault reports whether the value, or one inside it, may have a default.
func (s Outline) MayHaveDefault() bool {
	return slices.ContainsFunc(s.parts, func(p part) bool {
		return !rawjson.IsNull(p.Get("default")) || p.Get("properties") != nil || p.Get("items") != nil
	})
}

// Defaults returns the defaults of what a value leaves out, each in its place,
// or nil if there are none. A null counts as absent, as it does for many tools.
// A name is repeated for each alternative that gives it a default.
func (s Outline) Defaults(value json.RawMessage) json.RawMessage {
	if len(s.parts) == 0 {
		return nil
	}
	if value[0] == '[' {
		return mapElements(value, s.allItems().Defaults)
	}
	given, err := rawjson.Parse(value)
	if err != nil {
		return nil
	}
	var defaults rawjson.Object
	add := func(name string, value json.RawMessage) {
		if !rawjson.IsNull(value) {
			defaults = append(defaults, rawjson.Member{Name: name, Value: value})
		}
	}
	for _, param := range s.Params() {
		if inner := given.Get(param.Name); !rawjson.IsNull(inner) {
			add(param.Name, param.Defaults(inner))
			continue
		}
		for _, p := range param.parts {
			add(param.Name, p.Get("default"))
		}
	}
	if defaults == nil {
		return nil
	}
	return defaults.JSON()
}

// mapElements replaces each element of an array. Nil becomes null, so that the
// others stay in their places.
func mapElements(array json.RawMessage, replace func(json.RawMessage) json.RawMessage) json.RawMessage {
	values := elements(array)
	for i, value := range values {
		values[i] = replace(value)
		if values[i] == nil {
			values[i] = json.RawMessage("null")
		}
	}
	return rawjson.Array(values...)
}

// Fill adds the defaults of what a value leaves out, at any depth. Where several
// alternatives describe an object, it adds only those that hold for all.
func (s Outline) Fill(value json.RawMessage) json.RawMessage { return s.fill(value, 0) }

// FillMembers is Fill for an object that is already split.
func (s Outline) FillMembers(given rawjson.Object) rawjson.Object { return s.fillMembers(given, 0) }

// maxDefaultDepth bounds the defaults within defaults, as a schema may refer to itself.
const maxDefaultDepth = 2

func (s Outline) fill(value json.RawMessage, inDefaults int) json.RawMessage {
	if len(s.parts) == 0 || !isNested(value) || inDefaults == maxDefaultDepth {
		return value
	}
	if value[0] == '[' {
		items := s.allItems()
		return mapElements(value, func(item json.RawMessage) json.RawMessage { return items.fill(item, inDefaults) })
	}
	given, err := rawjson.Parse(value)
	if err != nil {
		return value
	}
	return s.fillMembers(given, inDefaults).JSON()
}

func (s Outline) fillMembers(given rawjson.Object, inDefaults int) rawjson.Object {
	describing := 0
	for _, p := range s.parts {
		if p.properties != nil {
			describing++
		}
	}
	for _, p := range s.parts {
		for _, m := range p.properties {
			inner := given.Get(m.Name)
			if inner != nil && !isNested(inner) {
				continue
			}
			property, depth := s.declared(m.Name), inDefaults
			if inner == nil && (!p.optional || describing == 1) {
				inner, depth = property.Keyword("default"), depth+1
			}
			if !rawjson.IsNull(inner) {
				given = given.With(m.Name, property.fill(inner, depth))
			}
		}
	}
	return given
}

func isNested(value json.RawMessage) bool { return value[0] == '{' || value[0] == '[' }
