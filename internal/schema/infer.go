package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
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
	in := &inferrer{use: use, open: map[reflect.Type]bool{}, recursive: map[reflect.Type]string{}}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	root, err := in.value(t)
	if err != nil {
		return nil, err
	}
	if name, ok := in.recursive[t]; ok {
		root = in.defs.Object(name) // hosts want the root's type in plain sight
	}
	if in.defs != nil {
		root = root.With("$defs", in.defs.JSON())
	}
	return root.JSON(), nil
}

type inferrer struct {
	use       Use
	open      map[reflect.Type]bool // the types being described
	recursive map[reflect.Type]string
	defs      rawjson.Object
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
	if s.Get("$ref") != nil {
		return rawjson.Object{{Name: "anyOf", Value: rawjson.Array(s.JSON(), typed("null").JSON())}}, nil
	}
	if name := s.Get("type"); name != nil {
		s = s.With("type", rawjson.Array(name, rawjson.Quote("null")))
	}
	return s, nil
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
		return typed("string").With("format", rawjson.Quote("date-time")), true
	case t == reflect.TypeFor[json.Number]():
		return typed("number"), true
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
	key, err := in.describe(t.Key())
	if err != nil || !slices.Contains([]string{"string", "integer"}, key.Text("type")) {
		return nil, fmt.Errorf("%s has no JSON form: its keys must be strings or integers", t)
	}
	values, err := in.nested(t.Elem(), false)
	if len(values) == 0 {
		return typed("object").With("additionalProperties", json.RawMessage("true")), err
	}
	return typed("object").With("additionalProperties", values.JSON()), err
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
