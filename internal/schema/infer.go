package schema

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Use is what a derived schema describes.
type Use int

// The uses of a type.
const (
	// Input is what encoding/json reads into it. Unknown fields are refused.
	Input Use = iota
	// Output is what encoding/json writes from it: nil is null, except at the root.
	Output
	// Form is a question to a user, for which MCP allows no null.
	Form
)

// For derives the schema of a Go type. See package tool for the struct tags.
func For(t reflect.Type, use Use) (json.RawMessage, error) {
	derived, _, err := Derive(t, use)
	return derived, err
}

// A Warning says that a type's schema is looser than its author may think.
type Warning struct {
	Type reflect.Type
	Text string
}

// Derive is For that also returns warnings, each once.
func Derive(t reflect.Type, use Use) (json.RawMessage, []Warning, error) {
	in := &inferrer{use: use, open: map[reflect.Type]bool{}, recursive: map[reflect.Type]string{}}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	root, err := in.value(t)
	if err != nil {
		return nil, nil, err
	}
	if name, ok := in.recursive[t]; ok {
		root = in.defs.Object(name) // hosts need the type at the root, not behind a reference
	}
	if in.defs != nil {
		root = root.With("$defs", in.defs.JSON())
	}
	return root.JSON(), in.warnings, nil
}

type inferrer struct {
	use       Use
	open      map[reflect.Type]bool // the types being described
	recursive map[reflect.Type]string
	defs      rawjson.Object
	warnings  []Warning
}

func typed(name string) rawjson.Object {
	return rawjson.Object{{Name: "type", Value: rawjson.Quote(name)}}
}

// nested describes a field or an element, which may be null.
func (in *inferrer) nested(t reflect.Type, omitted bool) (rawjson.Object, error) {
	kind := t.Kind()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	s, err := in.value(t)
	canBeNil := kind == reflect.Pointer || (in.use == Output && (kind == reflect.Slice || kind == reflect.Map))
	if err != nil || !canBeNil || in.use == Form || (in.use == Output && omitted) {
		return s, err
	}
	return AllowNull(s), nil
}

// value describes a type that is no pointer, by reference if it holds itself.
func (in *inferrer) value(t reflect.Type) (rawjson.Object, error) {
	if _, known := in.recursive[t]; !known && in.open[t] {
		in.recursive[t] = "type" + strconv.Itoa(len(in.recursive)+1)
	} else if !known {
		in.open[t] = true
		s, err := in.describe(t)
		delete(in.open, t)
		if _, recursive := in.recursive[t]; !recursive || err != nil {
			return s, err
		}
		in.defs = in.defs.With(in.recursive[t], s.JSON())
	}
	return rawjson.Object{{Name: "$ref", Value: rawjson.Quote("#/$defs/" + in.recursive[t])}}, nil
}

func (in *inferrer) describe(t reflect.Type) (rawjson.Object, error) {
	s, err := in.ownSchema(t)
	if s != nil || err != nil {
		return s, err
	}
	if s, err = in.shape(t); err != nil || in.use == Output {
		return s, err
	}
	in.checkMethods(t)
	if s, err = withOwnValues(s, t); err == nil && len(s) == 0 && t.Kind() != reflect.Interface && t != reflect.TypeFor[json.RawMessage]() {
		s = in.opaque(t)
	}
	return s, err
}

// shape describes a type by what encoding/json does with it.
func (in *inferrer) shape(t reflect.Type) (rawjson.Object, error) {
	if s, ok := in.selfEncoding(t); ok {
		return s, nil
	}
	switch t.Kind() {
	case reflect.Bool:
		return typed("boolean"), nil
	case reflect.String:
		return typed("string"), nil
	case reflect.Float32, reflect.Float64:
		return typed("number"), nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return typed("integer"), nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		s := typed("integer").With("minimum", json.RawMessage("0"))
		if t.Bits() <= 16 {
			s = s.With("maximum", rawjson.Marshal(uint64(math.MaxUint64)>>(64-t.Bits())))
		}
		return s, nil
	case reflect.Slice, reflect.Array:
		return in.array(t)
	case reflect.Map:
		return in.dictionary(t)
	case reflect.Struct:
		return in.object(t)
	case reflect.Interface:
		if in.use == Output || t.NumMethod() == 0 {
			return rawjson.Object{}, nil
		}
	}
	return nil, fmt.Errorf("%s has no JSON form", t)
}

// selfEncoding describes the types that decide their own JSON.
func (in *inferrer) selfEncoding(t reflect.Type) (rawjson.Object, bool) {
	asJSON, asText := reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()
	if in.use == Output {
		asJSON, asText = reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()
	}
	switch pointer := reflect.PointerTo(t); {
	case t == reflect.TypeFor[time.Time]():
		return in.time(), true
	case t == reflect.TypeFor[time.Duration]():
		return in.duration(), true
	case t == reflect.TypeFor[json.Number]():
		return typed("number"), true
	case t == reflect.TypeFor[big.Int]() && in.use == Input:
		return typed("integer"), true
	case pointer.Implements(asJSON):
		return rawjson.Object{}, true
	case pointer.Implements(asText):
		return typed("string"), true
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && t.Elem().NumMethod() == 0:
		return typed("string").With("contentEncoding", rawjson.Quote("base64")), true
	}
	return nil, false
}

func (in *inferrer) array(t reflect.Type) (rawjson.Object, error) {
	items, err := in.nested(t.Elem(), false)
	s := typed("array").With("items", items.JSON())
	if t.Kind() == reflect.Array {
		s = s.With("minItems", rawjson.Marshal(t.Len())).With("maxItems", rawjson.Marshal(t.Len()))
	}
	return s, err
}

func (in *inferrer) dictionary(t reflect.Type) (rawjson.Object, error) {
	key, err := in.shape(t.Key())
	if err != nil || !slices.Contains([]string{"string", "integer"}, baseType(key)) {
		return nil, fmt.Errorf("%s has no JSON form: its keys must be strings or integers", t)
	}
	values, err := in.nested(t.Elem(), false)
	s := typed("object").With("additionalProperties", values.JSON())
	if len(values) == 0 {
		s = s.With("additionalProperties", json.RawMessage("true"))
	}
	if err == nil && in.use == Input && baseType(key) == "string" {
		if key, err = in.value(t.Key()); len(key) > 1 || key.Get("$ref") != nil {
			s = s.With("propertyNames", key.JSON())
		}
	}
	return s, err
}

func (in *inferrer) object(t reflect.Type) (rawjson.Object, error) {
	var properties rawjson.Object
	var required []string
	for _, f := range jsonFields(t) {
		s, err := in.field(f)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		properties = append(properties, rawjson.Member{Name: f.name, Value: s.JSON()})
		optional := f.omitted || (in.use == Output && f.indirect)
		if in.use != Output {
			optional = optional || f.Type.Kind() == reflect.Pointer || s.Get("default") != nil
		}
		if !optional {
			required = append(required, f.name)
		}
	}
	s := typed("object").With("properties", properties.JSON())
	if required != nil {
		s = s.With("required", rawjson.Marshal(required))
	}
	if in.use == Input {
		s = s.With("additionalProperties", json.RawMessage("false"))
	}
	return s, nil
}

// field describes a field with what its tags add.
func (in *inferrer) field(f field) (rawjson.Object, error) {
	s, err := in.nested(f.Type, f.omitted)
	if err != nil {
		return nil, err
	}
	if kind := baseType(s); f.quoted && (kind == "integer" || kind == "number" || kind == "boolean") {
		nullable := strings.Contains(string(s.Get("type")), "null")
		if s = typed("string"); nullable {
			s = AllowNull(s)
		}
	}
	// The official MCP SDK keeps descriptions in the jsonschema tag.
	if text := cmp.Or(f.Tag.Get("description"), f.Tag.Get("jsonschema")); text != "" {
		s = described(s, strings.TrimSpace(text+" "+s.Text("description")))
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
			if s, err = withRule(s, keyword, tagValue(f.Type, text)); err != nil {
				return nil, err
			}
		}
	}
	if text, ok := f.Tag.Lookup("enum"); ok {
		if s, err = withEnum(s, f.Type, text); err != nil {
			return nil, err
		}
	}
	if text, ok := f.Tag.Lookup("default"); ok {
		return withDefault(s, tagValue(f.Type, text))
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

func withEnum(s rawjson.Object, t reflect.Type, text string) (rawjson.Object, error) {
	if baseType(s) == "array" {
		items, err := withEnum(s.Object("items"), t, text)
		return s.With("items", items.JSON()), err
	}
	var choices []json.RawMessage
	for choice := range strings.SplitSeq(text, ",") {
		value, err := literal(s, tagValue(t, strings.TrimSpace(choice)))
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
