package modelapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

const (
	// strictDepth is the deepest nesting of objects and arrays that OpenAI takes.
	strictDepth = 10
	// strictBudget bounds the schemas written for one tool.
	strictBudget = 20000
)

// Strict returns the schema in a dialect's strict subset, or nil if it does
// not fit. A constraint that the dialect lacks moves to the description. A
// value whose shape it cannot state, such as a map, travels as JSON text.
func (s *Schema) Strict(d Dialect) (json.RawMessage, Usage) {
	w := &strictWriter{dialect: d, flattener: s.flattener(), open: map[string]bool{}, budget: strictBudget}
	root := s.renamed()
	if extra := string(root.Get("additionalProperties")); freeForm(root) && (extra != "" && extra != "false" || root.Get("patternProperties") != nil) {
		return nil, Usage{}
	}
	root = withDefs(describe(w.object(root, 1), root.Text("description")), w.written)
	usage := measure(root)
	if w.budget < 0 || !d.fits(usage) {
		return nil, Usage{}
	}
	return root.JSON(), usage
}

type strictWriter struct {
	*flattener
	dialect Dialect
	open    map[string]bool // for each definition met, whether it is being written
	written rawjson.Object
	budget  int
}

// schema writes a property or an item.
func (w *strictWriter) schema(s rawjson.Object, depth int, nullable bool) json.RawMessage {
	branches := w.branches(s.Without("description"), depth)
	if nullable {
		branches = appendNew(branches, typed("null").JSON())
	}
	out := keyword("anyOf", rawjson.Array(branches...))
	if only := parse(branches[0]); len(branches) == 1 && only.Get("$ref") == nil {
		out = only
	}
	if value := s.Get("default"); !rawjson.IsNull(value) {
		if w.dialect == Anthropic && out.Get("anyOf") == nil && out.Text("type") == rawjson.TypeOf(value) && scalar(value) {
			out = out.With("default", value)
		} else {
			out = describe(out, out.Text("description"), "Default: "+string(value)+".")
		}
	}
	out = describe(out, s.Text("description"), out.Text("description"))
	if len(out) == 1 && len(branches) == 1 {
		return branches[0] // nothing stands beside a reference, so it needs no anyOf
	}
	return out.JSON()
}

// branches writes the alternatives of a schema. There is at least one.
func (w *strictWriter) branches(s rawjson.Object, depth int) (branches []json.RawMessage) {
	add := func(more ...json.RawMessage) {
		for _, branch := range more {
			branches = appendNew(branches, branch)
		}
	}
	if w.budget--; w.budget < 0 {
		return anyValue()
	}
	// Where nothing needs merging, references stay references.
	if bare := s.Without("description", "title", "default", "examples", "discriminator"); len(bare) == 1 {
		parts := list(bare[0].Value)
		switch name := bare[0].Name; {
		case name == "$ref":
			return w.reference(refName(s))
		case name == "anyOf" || name == "oneOf" || (name == "allOf" && len(parts) == 1):
			for _, part := range parts {
				add(w.branches(parse(part), depth)...)
			}
			return branches
		}
	}
	for _, form := range w.alternatives(s) {
		if kinds(form) == nil {
			add(anyValue()...)
		}
		for _, kind := range kinds(form) {
			if branch := w.concrete(form, kind, depth); branch != nil {
				add(describe(branch, form.Text("description"), branch.Text("description")).JSON())
			}
		}
	}
	if branches == nil {
		return anyValue()
	}
	return branches
}

func (w *strictWriter) reference(name string) []json.RawMessage {
	open, met := w.open[name]
	if open && (w.dialect == Anthropic || !w.structured(name)) {
		return anyValue()
	}
	if !met {
		w.open[name] = true
		def := w.schema(w.defs[name], 0, false)
		w.open[name], w.written = false, append(w.written, rawjson.Member{Name: name, Value: def})
	}
	return []json.RawMessage{keyword("$ref", rawjson.Quote(defsPrefix+name)).JSON()}
}

// structured reports whether a definition has a type, so that a reference back
// to it is recursion into a value and not an endless loop.
func (w *strictWriter) structured(name string) bool { return kinds(w.defs[name]) != nil }

// concrete writes the part of a flat schema that is about one type. It returns
// nil if no value of that type is allowed.
func (w *strictWriter) concrete(s rawjson.Object, kind string, depth int) rawjson.Object {
	out := typed(kind)
	values := slices.DeleteFunc(choices(s), func(v json.RawMessage) bool {
		return rawjson.TypeOf(v) != strings.Replace(kind, "integer", "number", 1)
	})
	switch {
	case choices(s) != nil && len(values) == 0:
		return nil
	case kind == "null":
		return out
	case len(values) > 0 && scalar(values[0]):
		return out.With("enum", rawjson.Array(values...))
	case kind != "object" && kind != "array":
	case depth >= strictDepth || len(values) > 0 || s.Get("prefixItems") != nil || (kind == "object" && freeForm(s)):
		return asText(s, kind)
	case kind == "object":
		out = w.object(s, depth+1)
	default:
		out = out.With("items", w.schema(s.Object("items"), depth+1, false))
	}
	var notes []string
	for _, k := range s {
		if !constrains(k.Name, kind) {
			continue
		}
		if w.dialect.accepts(k) {
			out = append(out, k)
		} else {
			notes = append(notes, k.Name+": "+string(k.Value))
		}
	}
	if notes != nil {
		out = describe(out, "("+strings.Join(notes, ", ")+")")
	}
	return out
}

func (w *strictWriter) object(s rawjson.Object, depth int) rawjson.Object {
	s = objectRoot(s)
	properties, needed := s.Object("properties"), required(s)
	isNeeded := set(needed)
	for i, p := range properties {
		properties[i].Value = w.schema(parse(p.Value), depth, w.dialect == OpenAIDialect && !isNeeded[p.Name])
	}
	if w.dialect == OpenAIDialect {
		needed = memberNames(properties)
	}
	return typed("object").With("properties", properties.JSON()).
		With("required", rawjson.Marshal(append([]string{}, needed...))).With("additionalProperties", json.RawMessage("false"))
}

// freeForm reports whether an object's keys are the caller's to choose.
func freeForm(s rawjson.Object) bool {
	extra := s.Get("additionalProperties")
	if s.Get("patternProperties") != nil || len(parse(extra)) > 0 {
		return true
	}
	return len(s.Object("properties")) == 0 && string(extra) != "false"
}

func asText(s rawjson.Object, kind string) rawjson.Object {
	const longest = 1000
	note := "A JSON " + kind + ", written as a string."
	if shape := s.Without("type", "title", "description", "default"); len(shape) > 0 && shape.Size() < longest {
		note += " Its schema: " + string(shape.JSON())
	}
	return describe(typed("string"), note)
}

func anyValue() []json.RawMessage {
	return []json.RawMessage{
		describe(typed("string"), "A string, or a JSON object or array written as a string.").JSON(),
		typed("number").JSON(), typed("boolean").JSON(), typed("null").JSON(),
	}
}

func scalar(value json.RawMessage) bool { return value[0] != '{' && value[0] != '[' }

// describe sets a schema's description to the parts that are not empty.
func describe(s rawjson.Object, parts ...string) rawjson.Object {
	if text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " "); text != "" {
		return s.With("description", rawjson.Quote(text))
	}
	return s
}
