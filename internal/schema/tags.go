package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// field describes a field with what its tags add.
func (in *inferrer) field(f field) (rawjson.Object, error) {
	s, err := in.nested(f.Type, f.omitted)
	if err != nil {
		return nil, err
	}
	if kind := baseType(s); f.quoted && (kind == "integer" || kind == "number" || kind == "boolean") {
		s = rawjson.Object{{Name: "type", Value: json.RawMessage(strings.Replace(string(s.Get("type")), kind, "string", 1))}}
	}
	// The official MCP SDK keeps descriptions in the jsonschema tag.
	if text := cmp.Or(f.Tag.Get("description"), f.Tag.Get("jsonschema")); text != "" {
		s = s.With("description", rawjson.Quote(text))
	}
	if in.use == Output {
		return s, nil // nothing checks a result, so its schema promises no bounds
	}
	if text := f.Tag.Get("title"); text != "" {
		s = s.With("title", rawjson.Quote(text))
	}
	for _, keyword := range []string{
		"format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems",
	} {
		if text, ok := f.Tag.Lookup(keyword); ok {
			if s, err = withRule(s, keyword, text); err != nil {
				return nil, err
			}
		}
	}
	if text, ok := f.Tag.Lookup("enum"); ok {
		if s, err = withEnum(s, text); err != nil {
			return nil, err
		}
	}
	if text, ok := f.Tag.Lookup("default"); ok {
		return withDefault(s, text)
	}
	return s, nil
}

// withRule adds a tag to a schema, or to a list's items if it is about them. A
// validator ignores a rule about another type, so such a tag would check nothing.
func withRule(s rawjson.Object, keyword, text string) (rawjson.Object, error) {
	kind, suits := baseType(s), []string{"integer", "number"}
	switch keyword {
	case "format":
		suits = nil
	case "pattern", "minLength", "maxLength":
		suits = []string{"string"}
	case "minItems", "maxItems":
		suits = []string{"array"}
	}
	if kind == "array" && !slices.Contains(suits, kind) {
		items, err := withRule(s.Object("items"), keyword, text)
		return s.With("items", items.JSON()), err
	}
	if kind != "" && suits != nil && !slices.Contains(suits, kind) {
		return nil, fmt.Errorf("the %s tag does not apply to %s", keyword, article(kind))
	}
	if keyword == "format" || keyword == "pattern" {
		return s.With(keyword, rawjson.Quote(text)), nil
	}
	if _, err := parseNumber([]byte(text)); err != nil || !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("the %s tag %q is not a number", keyword, text)
	}
	return s.With(keyword, json.RawMessage(text)), nil
}

// baseType is the type that a derived schema has besides null.
func baseType(s rawjson.Object) string {
	if names, _ := typeNames(s.Get("type")); len(names) > 0 {
		return names[0]
	}
	return ""
}

// literal reads a tag's value: bare for a string, else as JSON.
func literal(s rawjson.Object, text string) (json.RawMessage, error) {
	if baseType(s) == "string" {
		return rawjson.Quote(text), nil
	}
	if !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("the tag value %q is not JSON", text)
	}
	return json.RawMessage(strings.TrimSpace(text)), nil
}

func withEnum(s rawjson.Object, text string) (rawjson.Object, error) {
	if baseType(s) == "array" {
		items, err := withEnum(s.Object("items"), text)
		return s.With("items", items.JSON()), err
	}
	var choices []json.RawMessage
	for choice := range strings.SplitSeq(text, ",") {
		value, err := literal(s, strings.TrimSpace(choice))
		if err != nil {
			return nil, err
		}
		choices = append(choices, value)
	}
	if names, _ := typeNames(s.Get("type")); slices.Contains(names, "null") {
		choices = append(choices, json.RawMessage("null"))
	}
	return s.With("enum", rawjson.Array(choices...)), nil
}

func withDefault(s rawjson.Object, text string) (rawjson.Object, error) {
	value, err := literal(s, text)
	if err != nil {
		return nil, err
	}
	n, err := newCompiler(nil).compile(s.JSON())
	if err != nil {
		return nil, err
	}
	if _, mismatch := (checker{}).check(n, value); mismatch != nil {
		return nil, fmt.Errorf("the default %s: %w", value, mismatch)
	}
	return s.With("default", value), nil
}
