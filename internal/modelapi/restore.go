package modelapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// maxArgumentDepth is the default of limits.depth.
const maxArgumentDepth = 200

// Restore turns the arguments that a model wrote into those of the original
// schema. It gives arguments their names back, drops each null that stands for
// an absent value, and reads an object or array that came as JSON text.
// The dialect is the strict mode that the model was given, if any.
func (s *Schema) Restore(args json.RawMessage, d Dialect) (json.RawMessage, error) {
	if err := rawjson.Check(args, maxArgumentDepth); err != nil {
		return nil, fmt.Errorf("the arguments are not valid JSON: %w", err)
	}
	members, err := s.ownNames(args)
	if err != nil {
		return nil, err
	}
	r := s.restorer(maxArgumentDepth)
	r.dialect, r.dropNulls = d, true
	return r.object(members, []rawjson.Object{s.root}, 0), r.err
}

// OwnNames is the part of [Schema.Restore] that gives arguments their names back.
func (s *Schema) OwnNames(args json.RawMessage) (json.RawMessage, error) {
	members, err := s.ownNames(args)
	return members.JSON(), err
}

func (s *Schema) ownNames(args json.RawMessage) (rawjson.Object, error) {
	members, err := rawjson.Parse(args)
	if err != nil {
		return nil, fmt.Errorf("the arguments are %w", err)
	}
	originals := map[string]string{}
	for i, p := range s.root.Object("properties") {
		originals[s.names[i]] = p.Name
	}
	seen := map[string]bool{}
	for i, m := range members {
		if original, ok := originals[m.Name]; ok {
			members[i].Name = original
		}
		if seen[members[i].Name] {
			return nil, fmt.Errorf("the argument %q is given twice", members[i].Name)
		}
		seen[members[i].Name] = true
	}
	return members, nil
}

// Unpack is the part of [Schema.Restore] that reads JSON text, where the schema
// takes an object or an array and no string. If there is none, it returns args
// as they are. It fails for text that repeats a name or nests deeper than depth.
func (s *Schema) Unpack(args json.RawMessage, depth int) (json.RawMessage, error) {
	r := s.restorer(depth)
	if unpacked := r.value(args, []rawjson.Object{s.root}, 0); r.unpacked {
		return unpacked, r.err
	}
	return args, r.err
}

// MayHoldJSON is a quick test, which is false only if no string in a value
// starts as an object or an array does.
func MayHoldJSON(value json.RawMessage) bool {
	for at := 0; ; {
		next := bytes.IndexByte(value[at:], '"')
		if at += next + 1; next < 0 || at == len(value) {
			return false
		}
		escaped := at > 1 && value[at-2] == '\\'
		if c := value[at]; !escaped && (c == '{' || c == '[' || c == ' ' || c == '\\') {
			return true
		}
	}
}

type restorer struct {
	*flattener
	dialect   Dialect
	dropNulls bool
	maxDepth  int
	cache     map[string][]rawjson.Object

	unpacked bool
	err      error
}

func (s *Schema) restorer(maxDepth int) *restorer {
	return &restorer{flattener: s.flattener(), maxDepth: maxDepth, cache: map[string][]rawjson.Object{}}
}

// forms returns the flat alternatives of some schemas.
func (r *restorer) forms(schemas []json.RawMessage) (forms []rawjson.Object) {
	for _, raw := range schemas {
		if r.cache[string(raw)] == nil {
			r.cache[string(raw)] = r.alternatives(parse(raw))
		}
		forms = append(forms, r.cache[string(raw)]...)
	}
	return forms
}

func (r *restorer) value(value json.RawMessage, forms []rawjson.Object, depth int) json.RawMessage {
	if depth > r.maxDepth || len(forms) == 0 {
		return value
	}
	switch rawjson.TypeOf(value) {
	case "string":
		return r.text(value, forms, depth)
	case "object":
		return r.object(parse(value), allowing(forms, "object"), depth)
	case "array":
		var schemas []json.RawMessage
		for _, form := range allowing(forms, "array") {
			if form.Get("items") != nil && form.Get("prefixItems") == nil {
				schemas = appendNew(schemas, form.Get("items"))
			}
		}
		elements, items := list(value), r.forms(schemas)
		for i, element := range elements {
			elements[i] = r.value(element, items, depth+1)
		}
		return rawjson.Array(elements...)
	}
	return value
}

// text reads JSON text where a string is not allowed, or where strict mode
// asked for it.
func (r *restorer) text(value json.RawMessage, forms []rawjson.Object, depth int) json.RawMessage {
	text, _ := rawjson.Unquote(value)
	inner := bytes.TrimSpace([]byte(text))
	if len(inner) == 0 || inner[0] != '{' && inner[0] != '[' {
		return value
	}
	kind := rawjson.TypeOf(inner)
	fitting := allowing(forms, kind)
	unstated := func(form rawjson.Object) bool {
		return kinds(form) == nil || form.Get("prefixItems") != nil || (kind == "object" && freeForm(form))
	}
	wanted := allowing(forms, "string") == nil || r.dialect != 0 && slices.ContainsFunc(fitting, unstated)
	if fitting == nil || !wanted || !json.Valid(inner) {
		return value
	}
	// Passing such text on would let a tool read what no guard has.
	if err := rawjson.Check(inner, r.maxDepth-depth); err != nil {
		r.err = fmt.Errorf("the JSON in a string cannot be used: %w", err)
		return value
	}
	r.unpacked = true
	compact := jsontext.Value(inner)
	_ = compact.Compact() // it is valid
	if r.dropNulls {
		return json.RawMessage(compact) // no strict schema shaped it, so its nulls are meant
	}
	return r.value(json.RawMessage(compact), forms, depth)
}

func (r *restorer) object(members rawjson.Object, forms []rawjson.Object, depth int) json.RawMessage {
	shapes := closest(members, forms)
	restored := make(rawjson.Object, 0, len(members))
	for _, m := range members {
		var schemas []json.RawMessage
		optional := false
		for _, s := range shapes {
			if schema := s.properties[m.Name]; schema != nil {
				schemas, optional = appendNew(schemas, schema), optional || !s.required[m.Name]
			} else if s.others != nil {
				schemas = appendNew(schemas, s.others)
			}
		}
		inner := r.forms(schemas)
		if r.dropNulls && optional && rawjson.IsNull(m.Value) && (r.dialect == OpenAIDialect || allowing(inner, "null") == nil) {
			continue
		}
		if inner != nil {
			m.Value = r.value(m.Value, inner, depth+1)
		}
		restored = append(restored, m)
	}
	return restored.JSON()
}

type shape struct {
	properties map[string]json.RawMessage
	required   map[string]bool
	others     json.RawMessage // the schema of all other properties, if there is one
}

// closest picks the alternatives that an object most likely follows: those
// with the fewest members that they do not declare, or whose constant differs.
func closest(members rawjson.Object, forms []rawjson.Object) (best []shape) {
	fewest := len(members)
	for _, form := range forms {
		s, misfits := shape{properties: index(form.Object("properties")), required: set(required(form))}, 0
		if others := form.Get("additionalProperties"); rawjson.IsObject(others) && form.Get("patternProperties") == nil {
			s.others = others
		}
		for _, m := range members {
			values := choices(parse(s.properties[m.Name]))
			if s.properties[m.Name] == nil || (len(values) == 1 && !rawjson.IsNull(m.Value) && !bytes.Equal(values[0], m.Value)) {
				misfits++
			}
		}
		if misfits < fewest {
			best, fewest = nil, misfits
		}
		if misfits == fewest {
			best = append(best, s)
		}
	}
	return best
}

func allowing(forms []rawjson.Object, kind string) (fitting []rawjson.Object) {
	for _, form := range forms {
		if allows(form, kind) {
			fitting = append(fitting, form)
		}
	}
	return fitting
}
