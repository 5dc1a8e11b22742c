package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// ownSchema returns what a type's JSONSchema method says, or nil if it has none.
func (in *inferrer) ownSchema(t reflect.Type) (rawjson.Object, error) {
	value := reflect.New(t).Interface()
	describer, ok := value.(interface{ JSONSchema() json.RawMessage })
	if _, writes := value.(json.Marshaler); !ok || (in.use == Output && !writes) {
		return nil, nil // nothing checks a result, so its schema promises only the type
	}
	raw, valid := rawjson.Compact(describer.JSONSchema(), maxDepth)
	if !valid || !rawjson.IsObject(raw) {
		return nil, fmt.Errorf("the JSONSchema of %s is not a JSON object", t)
	}
	if err := CheckKeywords(raw); err != nil {
		return nil, fmt.Errorf("the JSONSchema of %s: %w", t, err)
	}
	if strings.Contains(string(raw), `"$ref"`) { // its references need a fixed place to start from
		in.recursive[t] = "type" + strconv.Itoa(len(in.recursive)+1)
		raw = Relocate(raw, "/$defs/"+in.recursive[t])
	}
	s, err := rawjson.Parse(raw)
	return append(rawjson.Object{}, s...), err
}

// ownValues returns what the method Enum() []T of a type T lists, or nil if it has none.
func ownValues(t reflect.Type) ([]json.RawMessage, error) {
	method := reflect.New(t).MethodByName("Enum")
	if !method.IsValid() || method.Type().NumIn() != 0 || method.Type().NumOut() != 1 || method.Type().Out(0) != reflect.SliceOf(t) {
		return nil, nil
	}
	list := method.Call(nil)[0]
	if list.Len() == 0 {
		return nil, errors.New("it lists no values")
	}
	values := make([]json.RawMessage, list.Len())
	for i := range values {
		var err error
		if values[i], err = json.Marshal(list.Index(i).Addr().Interface()); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// withOwnValues adds a type's enum to its schema.
func withOwnValues(s rawjson.Object, t reflect.Type) (rawjson.Object, error) {
	values, err := ownValues(t)
	if err != nil {
		return nil, fmt.Errorf("the Enum of %s: %w", t, err)
	} else if values == nil {
		return s, nil
	}
	kind := rawjson.TypeOf(values[0])
	if len(s) == 0 && !slices.ContainsFunc(values, func(v json.RawMessage) bool { return rawjson.TypeOf(v) != kind }) {
		s = typed(kind)
	}
	if baseType(s) == "string" && kind != "string" {
		return nil, fmt.Errorf("the Enum of %s: it is read from text, so it needs MarshalText too", t)
	}
	return s.With("enum", rawjson.Array(values...)), nil
}

// opaque describes a type that reads its own JSON and does not say which.
func (in *inferrer) opaque(t reflect.Type) rawjson.Object {
	in.warn(t, "a model cannot tell what to send for a type that reads its own JSON: give the type, or a struct of yours that embeds it, a method JSONSchema() json.RawMessage")
	return rawjson.Object{{Name: "description", Value: rawjson.Quote(fmt.Sprintf("A value of the type %s, in its own JSON form.", t))}}
}

// checkMethods warns of a method that looks meant to describe a type and is not
// used. Other libraries give these names other signatures, so it is no error.
func (in *inferrer) checkMethods(t reflect.Type) {
	pointer := reflect.PointerTo(t)
	if _, has := pointer.MethodByName("JSONSchema"); has { // ownSchema would have taken the right one
		in.warn(t, "a type's method JSONSchema is not used: make it JSONSchema() json.RawMessage")
	}
	// A struct may only embed an enum, and protobuf's Enum returns a pointer.
	if enum, has := pointer.MethodByName("Enum"); has && t.Kind() != reflect.Struct && enum.Type.NumOut() == 1 {
		if list := enum.Type.Out(0); list.Kind() == reflect.Slice && list.Elem() != t {
			in.warn(t, "a type's method Enum is not used, so any value passes: make it Enum() []"+t.Name())
		}
	}
}

func (in *inferrer) warn(t reflect.Type, text string) {
	if w := (Warning{t, text}); !slices.Contains(in.warnings, w) {
		in.warnings = append(in.warnings, w)
	}
}
