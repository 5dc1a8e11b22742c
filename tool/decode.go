package tool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// decoder returns the function that checks arguments and reads them, with
// their defaults, into a T.
func decoder[T any](s *schema.Schema) func(json.RawMessage) (T, error) {
	unmarshal := json.Unmarshal
	if holdsInterface(reflect.TypeFor[T](), map[reflect.Type]bool{}) {
		unmarshal = unmarshalExactly
	}
	return func(args json.RawMessage) (value T, err error) {
		if args, err = s.Complete(args); err != nil {
			return value, err
		}
		if err = unmarshal(args, &value); err == nil {
			return value, nil
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return value, &schema.Error{Field: wrong.Field, Problem: fmt.Sprintf("%s does not fit in %s", wrong.Value, wrong.Type)}
		}
		return value, &schema.Error{Field: culprit[T](args), Problem: err.Error()}
	}
}

// unmarshalExactly is slower than json.Unmarshal, which rounds the numbers
// that it reads into interface values.
func unmarshalExactly(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

func holdsInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsInterface(field.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

// culprit finds the argument that its type's own Unmarshal method refused,
// which encoding/json does not report.
func culprit[T any](args json.RawMessage) string {
	members, _ := rawjson.Parse(args)
	for _, m := range members {
		if json.Unmarshal(rawjson.Object{m}.JSON(), new(T)) != nil {
			return m.Name
		}
	}
	return ""
}
