package modelapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

const defsPrefix = "#/$defs/"

// parse splits a schema. Anything but an object constrains nothing.
func parse(raw json.RawMessage) rawjson.Object {
	if !rawjson.IsObject(raw) {
		return nil
	}
	s, err := rawjson.Parse(raw)
	if err != nil {
		return nil
	}
	return s
}

func list(raw json.RawMessage) []json.RawMessage {
	if len(raw) == 0 || raw[0] != '[' {
		return nil
	}
	elements, _ := rawjson.Elements(raw)
	return elements
}

// texts reads a string or a list of strings, without repeats.
func texts(raw json.RawMessage) (all []string) {
	if text, ok := rawjson.Unquote(raw); ok {
		return []string{text}
	}
	seen := map[string]bool{}
	for _, element := range list(raw) {
		if text, ok := rawjson.Unquote(element); ok && !seen[text] {
			all, seen[text] = append(all, text), true
		}
	}
	return all
}

func types(s rawjson.Object) []string    { return texts(s.Get("type")) }
func required(s rawjson.Object) []string { return texts(s.Get("required")) }
func refName(s rawjson.Object) string    { return strings.TrimPrefix(s.Text("$ref"), defsPrefix) }

func typed(name string) rawjson.Object { return withTypes(nil, []string{name}) }

func withTypes(s rawjson.Object, names []string) rawjson.Object {
	switch len(names) {
	case 0:
		return s.Without("type")
	case 1:
		return s.With("type", rawjson.Quote(names[0]))
	}
	return s.With("type", rawjson.Marshal(names))
}

func withRequired(s rawjson.Object, names []string) rawjson.Object {
	if len(names) == 0 {
		return s.Without("required")
	}
	return s.With("required", rawjson.Marshal(names))
}

func keyword(name string, value json.RawMessage) rawjson.Object {
	return rawjson.Object{{Name: name, Value: value}}
}

func memberNames(o rawjson.Object) []string {
	names := make([]string, len(o))
	for i, m := range o {
		names[i] = m.Name
	}
	return names
}

func index(o rawjson.Object) map[string]json.RawMessage {
	values := make(map[string]json.RawMessage, len(o))
	for _, m := range o {
		values[m.Name] = m.Value
	}
	return values
}

func set(names []string) map[string]bool {
	has := make(map[string]bool, len(names))
	for _, name := range names {
		has[name] = true
	}
	return has
}

// mapChildren returns a schema with each schema directly inside it replaced.
func mapChildren(s rawjson.Object, replace func(json.RawMessage) json.RawMessage) rawjson.Object {
	s = slices.Clone(s)
	for i, k := range s {
		switch k.Name {
		case "items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames", "contentSchema":
			s[i].Value = replace(k.Value)
		case "properties", "patternProperties", "dependentSchemas":
			children := parse(k.Value)
			for j := range children {
				children[j].Value = replace(children[j].Value)
			}
			s[i].Value = children.JSON()
		case "allOf", "anyOf", "oneOf", "prefixItems":
			children := list(k.Value)
			for j := range children {
				children[j] = replace(children[j])
			}
			s[i].Value = rawjson.Array(children...)
		}
	}
	return s
}

// choices returns the values of const or enum, or nil if there is neither.
func choices(s rawjson.Object) []json.RawMessage {
	if value := s.Get("const"); value != nil {
		return []json.RawMessage{value}
	}
	return list(s.Get("enum"))
}

// kinds returns the types that a flat schema states or implies, or nil for any.
func kinds(s rawjson.Object) []string {
	names := types(s)
	if names != nil {
		return names
	}
	for _, value := range choices(s) {
		if !slices.Contains(names, rawjson.TypeOf(value)) {
			names = append(names, rawjson.TypeOf(value))
		}
	}
	switch {
	case names != nil:
		return names
	case s.Get("properties") != nil:
		return []string{"object"}
	case s.Get("items") != nil:
		return []string{"array"}
	}
	return nil
}

// allows reports whether a flat schema may accept a value of a kind.
func allows(s rawjson.Object, kind string) bool {
	if values := choices(s); values != nil && !slices.ContainsFunc(values, func(v json.RawMessage) bool { return rawjson.TypeOf(v) == kind }) {
		return false
	}
	names := kinds(s)
	return names == nil || slices.Contains(names, kind) || (kind == "number" && slices.Contains(names, "integer"))
}
