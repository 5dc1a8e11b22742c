package modelapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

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
	r := &restorer{s.flattener(), d, map[string][]rawjson.Object{}}
	return r.object(members, []rawjson.Object{s.root}, 0), nil
}

type restorer struct {
	*flattener
	dialect Dialect
	cache   map[string][]rawjson.Object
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
	if depth > maxArgumentDepth {
		return value
	}
	switch rawjson.TypeOf(value) {
	case "string":
		return r.text(value, forms)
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
func (r *restorer) text(value json.RawMessage, forms []rawjson.Object) json.RawMessage {
	text, _ := rawjson.Unquote(value)
	inner := bytes.TrimSpace([]byte(text))
	if len(inner) == 0 || scalar(inner) || rawjson.Check(inner, maxArgumentDepth) != nil {
		return value
	}
	kind := rawjson.TypeOf(inner)
	fitting := allowing(forms, kind)
	unstated := func(form rawjson.Object) bool {
		return kinds(form) == nil || form.Get("prefixItems") != nil || (kind == "object" && freeForm(form))
	}
	if fitting != nil && (allowing(forms, "string") == nil || (r.dialect != 0 && slices.ContainsFunc(fitting, unstated))) {
		return inner
	}
	return value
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
			}
		}
		inner := r.forms(schemas)
		if optional && rawjson.IsNull(m.Value) && (r.dialect == OpenAIDialect || allowing(inner, "null") == nil) {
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
}

// closest picks the alternatives that an object most likely follows: those
// with the fewest members that they do not declare, or whose constant differs.
func closest(members rawjson.Object, forms []rawjson.Object) (best []shape) {
	fewest := len(members)
	for _, form := range forms {
		s, misfits := shape{index(form.Object("properties")), set(required(form))}, 0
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
