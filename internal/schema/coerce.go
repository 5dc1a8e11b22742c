package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Arguments builds a call's arguments from command-line words: key=value
// pairs, after at most one JSON object. Each overrides base and those before it.
func (s Outline) Arguments(base rawjson.Object, words []string) (rawjson.Object, error) {
	args := base
	if len(words) > 0 && strings.HasPrefix(strings.TrimSpace(words[0]), "{") {
		object, err := ArgumentObject([]byte(words[0]))
		if err != nil {
			return nil, fmt.Errorf("the arguments: %w", err)
		}
		for _, m := range object {
			args = args.With(m.Name, m.Value)
		}
		words = words[1:]
	}
	for _, word := range words {
		name, text, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("invalid argument %q: expected key=value, with quotes around a value that has spaces", word)
		}
		value, err := s.Property(name).Value(text)
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w, got %q", name, err, text)
		}
		args = args.With(name, value)
	}
	return args, nil
}

// ArgumentObject reads a JSON object that someone wrote, and puts it on one line.
func ArgumentObject(text []byte) (rawjson.Object, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, fmt.Errorf("invalid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if !rawjson.IsObject(value) {
		return nil, errors.New(`expected a JSON object, such as '{"name": "value"}'`)
	}
	return rawjson.Parse(json.RawMessage(value))
}

// Missing names the required properties that args lacks.
func (s Outline) Missing(args rawjson.Object) []string {
	var missing []string
	for _, p := range s.Params() {
		if p.Required && args.Get(p.Name) == nil {
			missing = append(missing, p.Name)
		}
	}
	return missing
}

// Value types one text. Where the schema takes any string, the text stays one
// however it looks, unless it is a JSON array or object that the schema takes
// too. Numbers keep their digits. The error does not quote the text.
func (s Outline) Value(text string) (json.RawMessage, error) {
	types := s.Types()
	order := []string{"array", "object", "null", "integer", "number", "boolean"}
	if s.takesString(text) {
		order = order[:2]
	}
	for _, name := range order {
		if slices.Contains(types, name) {
			if value := parse(name, strings.TrimSpace(text)); value != nil {
				return value, nil
			}
		}
	}
	var wanted []string
	for _, name := range types {
		if describe(name) == "" {
			return rawjson.Quote(text), nil // a string, or a type of the server's own
		}
		wanted = append(wanted, describe(name))
	}
	if wanted == nil {
		return rawjson.Quote(text), nil
	}
	return nil, fmt.Errorf("expected %s", strings.Join(wanted, " or "))
}

// Values types the texts of a name that may be repeated, as in a URL's query.
// For an array they are its elements, unless the only one is a JSON array. For
// anything else the last one counts.
func (s Outline) Values(texts []string) (json.RawMessage, error) {
	if len(texts) == 0 {
		return rawjson.Array(), nil
	}
	value, err := s.Value(texts[len(texts)-1])
	if len(texts) == 1 && err == nil || !slices.Contains(s.Types(), "array") {
		return value, err
	}
	items, values := s.Items(), make([]json.RawMessage, len(texts))
	for i, text := range texts {
		if values[i], err = items.Value(text); err != nil {
			return nil, err
		}
	}
	return rawjson.Array(values...), nil
}

func (s Outline) takesString(text string) bool {
	return slices.ContainsFunc(s.parts, func(p part) bool {
		choices := p.choices()
		return choices == nil && slices.Contains(p.types(), "string") || slices.ContainsFunc(choices, func(choice json.RawMessage) bool {
			spelled, ok := rawjson.Unquote(choice)
			return ok && spelled == text
		})
	})
}

func describe(typeName string) string {
	switch typeName {
	case "integer":
		return "an integer"
	case "number":
		return "a number"
	case "boolean":
		return "a boolean (true/false, yes/no or 1/0)"
	case "array":
		return `a JSON array, such as '["a", "b"]'`
	case "object":
		return `a JSON object, such as '{"a": 1}'`
	case "null":
		return "null"
	}
	return ""
}

// parse returns the text as a value of one type, or nil.
func parse(typeName, text string) json.RawMessage {
	switch word := strings.ToLower(text); typeName {
	case "null":
		if word == "null" || word == "none" {
			return json.RawMessage("null")
		}
	case "boolean":
		switch word {
		case "true", "yes", "1":
			return json.RawMessage("true")
		case "false", "no", "0":
			return json.RawMessage("false")
		}
	case "integer", "number":
		d, ok := rawjson.ParseDecimal(text)
		if d.Point {
			d.Fraction = cmp.Or(d.Fraction, "0") // 5. is no integer
		}
		if ok && (typeName == "number" || !d.Point && d.Exponent == "") {
			return json.RawMessage(d.String())
		}
	default:
		if value := jsontext.Value(text); value.Compact() == nil && typeOf(json.RawMessage(value)) == typeName && value.IsValid() {
			return json.RawMessage(value)
		}
	}
	return nil
}

// PlainIntegers writes plain digits wherever only an integer may stand. A host
// written in JavaScript can send a large one only as a string, and others send
// 5.0 or 1e6, which many APIs refuse.
func (s Outline) PlainIntegers(value json.RawMessage) json.RawMessage {
	if len(s.parts) == 0 {
		return value
	}
	switch value[0] {
	case '{':
		object, err := rawjson.Parse(value)
		if err != nil {
			return value
		}
		for i, m := range object {
			object[i].Value = s.declared(m.Name).PlainIntegers(m.Value)
		}
		return object.JSON()
	case '[':
		return mapElements(value, s.allItems().PlainIntegers)
	}
	allows := func(kind string) bool {
		return slices.ContainsFunc(s.parts, func(p part) bool { return bytes.Contains(p.Get("type"), []byte(kind)) })
	}
	if !allows("integer") {
		return value
	}
	text, quoted := rawjson.Unquote(value)
	if !quoted {
		text = string(value)
	} else if allows("string") || !isDigits(text) || !json.Valid([]byte(text)) {
		return value
	}
	if plain := rawjson.PlainNumber(text); isDigits(plain) && len(plain) <= maxDigits {
		return json.RawMessage(plain)
	}
	return value
}

func isDigits(text string) bool { return strings.Trim(text, "-0123456789") == "" }
