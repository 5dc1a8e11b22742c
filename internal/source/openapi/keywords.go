package openapi

import (
	"encoding/json"
	"math"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// longestExample keeps examples from swamping a model's context.
const longestExample = 200

// plainKeywords converts the keywords that hold no schema. It leaves out what
// JSON Schema lacks and what has the wrong type, so the result is always valid.
// For output it keeps no rule that a real response might break, but for types.
func plainKeywords(parts composition, output bool) rawjson.Object {
	var k rawjson.Object
	add := func(name string, value json.RawMessage) { k = append(k, rawjson.Member{Name: name, Value: value}) }
	copyIf := func(suits func(*node) bool, names ...string) {
		for _, name := range names {
			if value := parts.get(name); suits(value) {
				add(name, value.compact())
			}
		}
	}
	if types := typesOf(parts); types != nil {
		add("type", typeValue(types))
	}
	copyIf((*node).isString, "title", "description")
	if output {
		return k
	}
	if parts.get("type").text() == "file" {
		add("format", rawjson.Quote("binary"))
	} else {
		copyIf((*node).isString, "format", "contentEncoding", "contentMediaType")
	}
	copyIf(func(n *node) bool { return n != nil }, "const", "default")
	copyIf((*node).isTrue, "uniqueItems", "deprecated")
	k = append(k, bounds(parts)...)
	if choices := parts.get("enum"); choices.isArray() && len(choices.all()) > 0 {
		add("enum", enumValue(choices, is(k, "string") && len(typesOf(parts)) == 1))
	}
	if example := parts.get("example"); example != nil && len(example.raw) <= longestExample {
		add("examples", rawjson.Array(example.compact()))
	} else {
		copyIf(func(n *node) bool { return n.isArray() && len(n.raw) <= longestExample }, "examples")
	}
	return withPattern(k, parts.get("pattern").text())
}

// bounds converts the keywords whose values are numbers.
func bounds(parts composition) (k rawjson.Object) {
	add := func(name string, value json.RawMessage) { k = append(k, rawjson.Member{Name: name, Value: value}) }
	for _, name := range []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"} {
		if raw, n := number(parts.get(name)); raw != nil && n >= 0 && n <= math.MaxInt32 && n == math.Trunc(n) {
			add(name, rawjson.Marshal(int(n)))
		}
	}
	if raw, step := number(parts.get("multipleOf")); step > 0 {
		add("multipleOf", raw)
	}
	for _, names := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		inclusive, _ := number(parts.get(names[0]))
		exclusive, _ := number(parts.get(names[1]))
		if parts.get(names[1]).isSet() {
			inclusive, exclusive = nil, inclusive
		}
		if inclusive != nil {
			add(names[0], inclusive)
		}
		if exclusive != nil {
			add(names[1], exclusive)
		}
	}
	return k
}

// number reads a number, in quotes or not, as its digits and its rough value.
func number(n *node) (json.RawMessage, float64) {
	text := strings.TrimSpace(n.text())
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !json.Valid([]byte(text)) {
		return nil, 0
	}
	return json.RawMessage(text), value
}

func typesOf(parts composition) (types []string) {
	for _, name := range parts.get("type").texts() {
		if name == "file" {
			name = "string"
		}
		known := []string{"string", "integer", "number", "boolean", "array", "object", "null"}
		if slices.Contains(known, name) && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	return types
}

func typeValue(types []string) json.RawMessage {
	if len(types) == 1 {
		return rawjson.Quote(types[0])
	}
	return rawjson.Marshal(types)
}

// enumValue quotes the choices of a string that YAML read as something else.
func enumValue(choices *node, onlyStrings bool) json.RawMessage {
	var values []json.RawMessage
	for _, choice := range choices.all() {
		if onlyStrings && (choice.isNumber() || choice.isTrue() || choice.isFalse()) {
			values = append(values, rawjson.Quote(string(choice.raw)))
		} else {
			values = append(values, choice.compact())
		}
	}
	return rawjson.Array(values...)
}

// withPattern leaves a pattern that Go cannot check to the model and the API.
func withPattern(k rawjson.Object, pattern string) rawjson.Object {
	if pattern == "" {
		return k
	}
	if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
		return withNote(k, "Must match "+pattern)
	}
	return k.With("pattern", rawjson.Quote(pattern))
}

func withNote(k rawjson.Object, note string) rawjson.Object {
	return k.With("description", rawjson.Quote(strings.TrimSpace(k.Text("description")+"\n"+note)))
}
