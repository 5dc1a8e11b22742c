package schema

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// AllowNull widens every keyword of a schema that would refuse a null.
func AllowNull(s rawjson.Object) rawjson.Object {
	const onlyNull = `{"type":"null"}`
	if slices.ContainsFunc([]string{"const", "allOf", "oneOf", "not", "$ref"}, func(keyword string) bool { return s.Get(keyword) != nil }) {
		return rawjson.Object{{Name: "anyOf", Value: rawjson.Array(s.JSON(), json.RawMessage(onlyNull))}}
	}
	for keyword, addition := range map[string]string{"type": `"null"`, "enum": "null", "anyOf": onlyNull} {
		value := s.Get(keyword)
		if value == nil {
			continue
		}
		choices, err := rawjson.Elements(value)
		if err != nil {
			choices = []json.RawMessage{value}
		}
		if !slices.ContainsFunc(choices, func(choice json.RawMessage) bool { return string(choice) == addition }) {
			s = s.With(keyword, rawjson.Array(append(choices, json.RawMessage(addition))...))
		}
	}
	return s
}
