package schema

import (
	"bytes"
	"encoding/json"
	"math"
	"net/url"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func resolve(raw json.RawMessage, checked *node) (*jsonschema.Resolved, error) {
	var s jsonschema.Schema
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, err
	}
	// The validator knows two drafts, each by its exact URI.
	if strings.Contains(s.Schema, "/draft-0") {
		s.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		s.Schema = ""
	}
	restoreExact(&s, raw)
	dropFractions(&s, checked)
	return s.Resolve(&jsonschema.ResolveOptions{Loader: func(*url.URL) (*jsonschema.Schema, error) { return nil, errRemote }})
}

// restoreExact undoes the rounding of large integers in enum and const.
func restoreExact(s *jsonschema.Schema, raw json.RawMessage) {
	keywords, _ := rawjson.Parse(raw)
	if s == nil || keywords == nil {
		return
	}
	if choices, err := decode(keywords.Get("enum")); err == nil {
		s.Enum, _ = choices.([]any)
	}
	if value, err := decode(keywords.Get("const")); err == nil {
		s.Const = &value
	}
	for keyword, child := range map[string]*jsonschema.Schema{"items": s.Items, "additionalProperties": s.AdditionalProperties, "not": s.Not} {
		restoreExact(child, keywords.Get(keyword))
	}
	for keyword, children := range map[string]map[string]*jsonschema.Schema{"properties": s.Properties, "$defs": s.Defs, "definitions": s.Definitions} {
		for _, m := range keywords.Object(keyword) {
			restoreExact(children[m.Name], m.Value)
		}
	}
	for keyword, children := range map[string][]*jsonschema.Schema{"allOf": s.AllOf, "anyOf": s.AnyOf, "oneOf": s.OneOf} {
		elements, _ := rawjson.Elements(keywords.Get(keyword))
		for i := range min(len(elements), len(children)) {
			restoreExact(children[i], elements[i])
		}
	}
}

// dropFractions leaves a fractional multipleOf to the node that checks it. The
// validator divides in floating point, where 19.99 is no multiple of 0.01.
func dropFractions(s *jsonschema.Schema, n *node) {
	if s == nil || n == nil {
		return
	}
	if n.bounds != nil && s.MultipleOf != nil && *s.MultipleOf != math.Trunc(*s.MultipleOf) {
		s.MultipleOf = nil
	}
	dropFractions(s.Items, n.items)
	for name, child := range n.properties {
		dropFractions(s.Properties[name], child)
	}
}

// decode reads a value as the validator takes it, with its numbers exact.
func decode(raw json.RawMessage) (value any, err error) {
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		return nil, err
	}
	return value, boundNumbers(value)
}

func boundNumbers(value any) (err error) {
	switch v := value.(type) {
	case json.Number:
		_, err = parseNumber([]byte(v))
	case []any:
		for i := 0; i < len(v) && err == nil; i++ {
			err = boundNumbers(v[i])
		}
	case map[string]any:
		for _, member := range v {
			if err = boundNumbers(member); err != nil {
				break
			}
		}
	}
	return err
}

func validateFully(s *jsonschema.Resolved, args json.RawMessage) error {
	value, err := decode(args)
	if err != nil {
		return problem("%v", err)
	}
	if err := s.Validate(value); err != nil {
		return explain(err.Error())
	}
	return nil
}

// explain turns the validator's trail of schema locations, each of the form
// "validating /properties/a: ", into the path of a field.
func explain(message string) *Error {
	var fields []string
	for {
		rest, ok := strings.CutPrefix(message, "validating ")
		if !ok {
			break
		}
		var location string
		location, message, _ = strings.Cut(rest, ": ")
		if steps := strings.Split(location, "/"); len(steps) > 2 && steps[len(steps)-2] == "properties" {
			fields = append(fields, rawjson.PointerStep(steps[len(steps)-1]))
		}
	}
	if strings.HasPrefix(message, "anyOf: did not") || strings.HasPrefix(message, "oneOf: did not") {
		reasons := strings.Split(message, "\n")[1:]
		for i, reason := range reasons {
			reasons[i] = explain(reason).Error()
		}
		message = "matches none of the allowed forms"
		if len(reasons) > 0 {
			message += " (" + strings.Join(reasons, "; ") + ")"
		}
	} else if strings.HasPrefix(message, "oneOf: validated against both") {
		message = "matches more than one of the allowed forms"
	}
	return &Error{Field: strings.Join(fields, "."), Problem: shorten(message, 500)}
}
