package schema

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// Union returns the definition of a tool whose arguments take the enum values of
// two definitions. It reports false if they differ in any other way.
func Union(a, b rawjson.Object) (union rawjson.Object, ok bool) {
	return new(widening).definition(a, b)
}

// Covers reports whether narrow is the tool's definition wide, less some enum values or none.
func Covers(wide, narrow rawjson.Object) bool {
	var w widening
	_, ok := w.definition(wide, narrow)
	return ok && !w.grew
}

// A widening adds the enum values of a second definition to a first.
type widening struct{ grew bool }

type joiner func(a, b json.RawMessage) (json.RawMessage, bool)

func (w *widening) definition(a, b rawjson.Object) (rawjson.Object, bool) {
	if a.Equal(b) {
		return a, true
	}
	return joinMembers(a, b, func(name string) joiner {
		if name == "inputSchema" {
			return w.schema
		}
		return identical
	})
}

// schema follows only the keywords under which a longer enum accepts more.
func (w *widening) schema(a, b json.RawMessage) (json.RawMessage, bool) {
	return joinObjects(a, b, func(keyword string) joiner {
		switch keyword {
		case "enum":
			return w.enum
		case "items", "additionalProperties":
			return w.schema
		case "anyOf", "allOf", "prefixItems":
			return w.schemas
		case "properties", "patternProperties", "$defs", "definitions":
			return w.namedSchemas
		}
		return identical
	})
}

func (w *widening) namedSchemas(a, b json.RawMessage) (json.RawMessage, bool) {
	return joinObjects(a, b, func(string) joiner { return w.schema })
}

func (w *widening) schemas(a, b json.RawMessage) (json.RawMessage, bool) {
	first, errA := rawjson.Elements(a)
	second, errB := rawjson.Elements(b)
	if errA != nil || errB != nil || len(first) != len(second) {
		return identical(a, b)
	}
	for i := range first {
		var ok bool
		if first[i], ok = w.schema(first[i], second[i]); !ok {
			return nil, false
		}
	}
	return rawjson.Array(first...), true
}

// enum sorts the values, so that the order of the definitions does not matter.
func (w *widening) enum(a, b json.RawMessage) (json.RawMessage, bool) {
	first, errA := rawjson.Elements(a)
	second, errB := rawjson.Elements(b)
	if _, same := identical(a, b); same || errA != nil || errB != nil {
		return a, same
	}
	values := map[string]json.RawMessage{}
	for i, value := range slices.Concat(first, second) {
		if key := spelling(value); values[key] == nil {
			values[key], w.grew = value, w.grew || i >= len(first)
		}
	}
	var union []json.RawMessage
	for _, key := range slices.Sorted(maps.Keys(values)) {
		union = append(union, values[key])
	}
	return rawjson.Array(union...), true
}

func spelling(value json.RawMessage) string {
	if rawjson.IsNull(value) { // which Canonical takes for no arguments
		return "null"
	}
	return string(service.Canonical(value))
}

func identical(a, b json.RawMessage) (json.RawMessage, bool) {
	return a, bytes.Equal(a, b) || spelling(a) == spelling(b)
}

func joinObjects(a, b json.RawMessage, by func(name string) joiner) (json.RawMessage, bool) {
	if bytes.Equal(a, b) {
		return a, true
	}
	first, errA := rawjson.Parse(a)
	second, errB := rawjson.Parse(b)
	if errA != nil || errB != nil {
		return identical(a, b)
	}
	joined, ok := joinMembers(first, second, by)
	return joined.JSON(), ok
}

func joinMembers(a, b rawjson.Object, by func(name string) joiner) (joined rawjson.Object, ok bool) {
	if len(a) != len(b) {
		return nil, false
	}
	joined = slices.Clone(a)
	for i, m := range a {
		other := b.Get(m.Name)
		if other == nil {
			return nil, false
		}
		if joined[i].Value, ok = by(m.Name)(m.Value, other); !ok {
			return nil, false
		}
	}
	return joined, true
}
