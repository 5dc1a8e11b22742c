package modelapi

import (
	"cmp"
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// maxDepth bounds the nesting that is converted. What lies deeper is unconstrained.
const maxDepth = 64

// A normalizer rewrites a schema of any draft as plain 2020-12, gathering the
// targets of its references as definitions.
type normalizer struct {
	refs    schema.Resolver
	names   map[string]string // of definitions, by reference
	defs    map[string]rawjson.Object
	pending rawjson.Object
}

func (n *normalizer) schema(raw json.RawMessage, depth int) rawjson.Object {
	s := parse(raw)
	if depth > maxDepth {
		return nil
	}
	if name := n.define(s.Text("$ref")); name != "" {
		s = s.With("$ref", rawjson.Quote(defsPrefix+name))
	} else {
		s = s.Without("$ref")
	}
	s = modernize(slices.DeleteFunc(slices.Clone(s), useless))
	closed := string(s.Get("additionalProperties")) == "false"
	open := string(s.Get("additionalProperties")) == "true"
	s = mapChildren(s, func(child json.RawMessage) json.RawMessage { return n.schema(child, depth+1).JSON() })
	if closed || open {
		s = s.With("additionalProperties", rawjson.Marshal(open))
	}
	// A child that lost a constraint would make these refuse valid arguments.
	for _, name := range []string{"not", "if"} {
		if string(s.Get(name)) == "{}" {
			s = s.Without(name)
		}
	}
	if slices.Contains(types(s), "array") && s.Get("items") == nil {
		s = s.With("items", json.RawMessage("{}"))
	}
	return s
}

// useless reports whether a keyword is malformed, or means nothing once the
// references are resolved.
func useless(k rawjson.Member) bool {
	kind := rawjson.TypeOf(k.Value)
	switch k.Name {
	case "$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$dynamicRef", "$recursiveRef", "$comment", "$vocabulary",
		"$defs", "definitions", "dependencies", "unevaluatedItems", "unevaluatedProperties":
		return true
	case "description", "title", "format", "pattern", "contentEncoding", "contentMediaType":
		return kind != "string"
	case "properties", "patternProperties", "dependentRequired", "dependentSchemas":
		return kind != "object"
	case "uniqueItems", "deprecated", "readOnly", "writeOnly":
		return kind != "boolean"
	case "examples":
		return kind != "array"
	case "enum", "required", "allOf", "anyOf", "oneOf", "prefixItems":
		return len(list(k.Value)) == 0
	case "minimum", "maximum":
		return kind != "number"
	case "multipleOf":
		step, err := strconv.ParseFloat(string(k.Value), 64)
		return err != nil || step <= 0
	case "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains":
		count, err := strconv.ParseFloat(string(k.Value), 64)
		return err != nil || count < 0 || count != math.Trunc(count)
	}
	return false
}

// modernize rewrites the spellings of older drafts and of OpenAPI 3.0.
func modernize(s rawjson.Object) rawjson.Object {
	names := slices.DeleteFunc(types(s), func(name string) bool {
		return !slices.Contains([]string{"string", "integer", "number", "boolean", "array", "object", "null"}, name)
	})
	if s.True("nullable") && len(names) > 0 && !slices.Contains(names, "null") {
		names = append(names, "null")
	}
	s = withRequired(withTypes(s, names), required(s)).Without("nullable")
	for exclusive, inclusive := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if bound := s.Get(inclusive); s.True(exclusive) && bound != nil {
			s = s.With(exclusive, bound).Without(inclusive)
		} else if value := s.Get(exclusive); value != nil && rawjson.TypeOf(value) != "number" {
			s = s.Without(exclusive)
		}
	}
	if tuple := s.Get("items"); tuple != nil && rawjson.TypeOf(tuple) == "array" {
		if s = s.With("items", json.RawMessage("{}")); len(list(tuple)) > 0 {
			s = s.With("prefixItems", tuple)
		}
	}
	if s.Get("properties") != nil {
		forbidden := func(p rawjson.Member) bool { return string(p.Value) == "false" }
		s = s.With("properties", slices.DeleteFunc(s.Object("properties"), forbidden).JSON())
	}
	return s.Without("additionalItems")
}

// define names the target of a reference, or returns "" if it has none here.
func (n *normalizer) define(ref string) string {
	if name, known := n.names[ref]; known {
		return name
	}
	target := n.refs.Lookup(ref)
	if target == nil {
		return ""
	}
	pointer, _ := url.PathUnescape(ref[1:])
	wanted := cmp.Or(pointer[strings.LastIndex(pointer, "/")+1:], "root")
	taken := func(name string) bool { _, has := n.defs[name]; return has }
	if taken(NameRule{}.Sanitize(wanted)) {
		wanted += "_" + strconv.Itoa(len(n.defs)) // or each further "items" would try every earlier hash
	}
	name := NameRule{}.free(wanted, taken)
	n.names[ref], n.defs[name] = name, nil
	n.pending = append(n.pending, rawjson.Member{Name: name, Value: target})
	return name
}

// drain normalizes the definitions, which may call for more.
func (n *normalizer) drain() {
	for len(n.pending) > 0 {
		next := n.pending[0]
		n.pending = n.pending[1:]
		n.defs[next.Name] = n.schema(next.Value, 0)
	}
}
