package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Value types one text. Where the schema takes any string, the text stays one
// however it looks, unless it is a JSON array or object that the schema takes
// too. Numbers keep their digits. The error does not quote the text.
func (s Coercer) Value(text string) (json.RawMessage, error) {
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
func (s Coercer) Values(texts []string) (json.RawMessage, error) {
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

func (s Coercer) takesString(text string) bool {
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
		if value := coerceNumber(text); value != nil && (typeName == "number" || typeOf(value) == "integer") {
			return value
		}
	default:
		if value := jsontext.Value(text); value.Compact() == nil && typeOf(json.RawMessage(value)) == typeName && value.IsValid() {
			return json.RawMessage(value)
		}
	}
	return nil
}

// coerceNumber respells what people type (+1, 007, .5, 5.) as a JSON number.
func coerceNumber(text string) json.RawMessage {
	digits, negative := strings.CutPrefix(text, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	end := strings.IndexAny(digits+"e", "eE")
	whole, fraction, point := strings.Cut(digits[:end], ".")
	if whole+fraction == "" || strings.Trim(whole+fraction, "0123456789") != "" {
		return nil
	}
	out := cmp.Or(strings.TrimLeft(whole, "0"), "0")
	if point {
		out += "." + cmp.Or(fraction, "0")
	}
	if negative {
		out = "-" + out
	}
	if value := jsontext.Value(out + digits[end:]); value.IsValid() {
		return json.RawMessage(value)
	}
	return nil
}
