package inventory

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A field is a key of the format.
type field struct {
	key   string
	index []int
	typ   reflect.Type
	flags []string
	enum  []string
}

func (f field) has(flag string) bool { return slices.Contains(f.flags, flag) }

// fieldsOf lists a struct's keys in order, those of inline structs included.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		switch key := f.Tag.Get("yaml"); key {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field{key, f.Index, f.Type, split(f.Tag.Get("inv")), split(f.Tag.Get("enum"))})
		}
	}
	return fields
}

func split(tag string) []string {
	return strings.FieldsFunc(tag, func(r rune) bool { return r == ',' })
}

// keysWith lists the keys that have a flag, or all of them for "".
func keysWith(fields []field, flag string) []string {
	var keys []string
	for _, f := range fields {
		if flag == "" || f.has(flag) {
			keys = append(keys, f.key)
		}
	}
	return keys
}

// homeOf finds the section under t in which a key is valid.
func homeOf(t reflect.Type, section, key string) (string, bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return homeOf(t.Elem(), section, key)
	case reflect.Map:
		return homeOf(t.Elem(), join(section, "<name>"), key)
	case reflect.Struct:
		fields := fieldsOf(t)
		if slices.Contains(keysWith(fields, ""), key) {
			return section, true
		}
		for _, f := range fields {
			if home, ok := homeOf(f.typ, join(section, f.key), key); ok {
				return home, true
			}
		}
	}
	return "", false
}

func join(section, key string) string {
	if section == "" {
		return key
	}
	return section + "." + key
}

func isDuration(t reflect.Type) bool { return t == reflect.TypeFor[time.Duration]() }
func isSize(t reflect.Type) bool     { return t == reflect.TypeFor[Size]() }
func isRaw(t reflect.Type) bool      { return t == reflect.TypeFor[json.RawMessage]() }
