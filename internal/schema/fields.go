package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/rawjson"
)

// A field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	name     string
	depth    int
	named    bool // by its tag
	omitted  bool // omitempty or omitzero
	quoted   bool // the string option
	indirect bool // promoted through a pointer, which may be nil
}

// jsonFields lists a struct's fields by the rules of encoding/json: of those
// that share a name the shallowest wins, then the tagged one, else none.
func jsonFields(t reflect.Type) []field {
	all := collect(t, field{}, nil)
	var visible []field
	for i, f := range all {
		hidden := false
		for j, rival := range all {
			beats := rival.depth < f.depth || (rival.depth == f.depth && (rival.named || !f.named))
			hidden = hidden || (i != j && rival.name == f.name && beats)
		}
		if !hidden {
			visible = append(visible, f)
		}
	}
	return visible
}

func collect(t reflect.Type, parent field, outer []reflect.Type) (fields []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		options := strings.Split(tag, ",")
		f := field{
			StructField: sf, name: cmp.Or(options[0], sf.Name), depth: len(outer), named: options[0] != "",
			omitted:  slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero"),
			quoted:   slices.Contains(options[1:], "string"),
			indirect: parent.indirect,
		}
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedded && !f.named:
			f.indirect = f.indirect || inner != sf.Type
			fields = append(fields, collect(inner, f, append(outer, t))...)
		case embedded || sf.IsExported():
			fields = append(fields, f)
		}
	}
	return fields
}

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
	for _, keyword := range []string{"title", "format", "pattern"} {
		if text := f.Tag.Get(keyword); text != "" {
			s = s.With(keyword, rawjson.Quote(text))
		}
	}
	for _, keyword := range []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"} {
		if text, ok := f.Tag.Lookup(keyword); ok {
			if _, err := parseNumber([]byte(text)); err != nil || !json.Valid([]byte(text)) {
				return nil, fmt.Errorf("the %s tag %q is not a number", keyword, text)
			}
			s = s.With(keyword, json.RawMessage(text))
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
	n, err := new(compiler).compile(s.JSON())
	if err != nil {
		return nil, err
	}
	if _, mismatch := (checker{}).check(n, value); mismatch != nil {
		return nil, fmt.Errorf("the default %s: %w", value, mismatch)
	}
	return s.With("default", value), nil
}
