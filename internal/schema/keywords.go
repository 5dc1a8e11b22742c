package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// The keywords of draft 2020-12 and draft-07, by what their value is.
const (
	holdSchemas = "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties " +
		"propertyNames allOf anyOf oneOf not if then else contentSchema"
	holdNamedSchemas = "properties patternProperties dependentSchemas $defs definitions"
	holdData         = "type enum const default examples title description format deprecated readOnly writeOnly " +
		"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern contentEncoding contentMediaType " +
		"minItems maxItems uniqueItems minContains maxContains required minProperties maxProperties dependentRequired dependencies " +
		"$ref $schema $id $anchor $dynamicRef $dynamicAnchor $comment"
)

// CheckKeywords refuses a keyword that JSON Schema does not have, unless it
// starts with x-. A validator ignores one, so a misspelt rule would allow all.
func CheckKeywords(raw json.RawMessage) error {
	children, _ := rawjson.Elements(raw)
	keywords, _ := rawjson.Parse(raw)
	known := strings.Fields(holdSchemas + " " + holdNamedSchemas + " " + holdData)
	for _, k := range keywords {
		switch {
		case slices.Contains(strings.Fields(holdSchemas), k.Name):
			children = append(children, k.Value)
		case slices.Contains(strings.Fields(holdNamedSchemas), k.Name):
			for _, named := range keywords.Object(k.Name) {
				children = append(children, named.Value)
			}
		case !slices.Contains(known, k.Name) && !strings.HasPrefix(k.Name, "x-"):
			return fmt.Errorf("%q is no keyword of JSON Schema%s", k.Name, names.Hint(k.Name, known))
		}
	}
	for _, child := range children {
		if err := CheckKeywords(child); err != nil {
			return err
		}
	}
	return nil
}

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
