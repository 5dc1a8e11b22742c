package schema

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A PropertyEdit changes how a schema describes one property of its object.
type PropertyEdit struct {
	Remove      bool
	Description string
	// Default also makes the property optional.
	Default json.RawMessage
}

// maxEditDepth ends a cycle of references.
const maxEditDepth = 16

// EditProperty edits a property wherever the schema declares it: at its root,
// in a union there, or behind a reference, which is then copied in.
func EditProperty(root json.RawMessage, name string, e PropertyEdit) json.RawMessage {
	refs := Resolver{Root: root}
	followed := map[string]bool{}
	var edit func(json.RawMessage, int) json.RawMessage
	edit = func(raw json.RawMessage, depth int) json.RawMessage {
		if !rawjson.IsObject(raw) || depth > maxEditDepth {
			return raw
		}
		s := members(raw)
		if ref := s.Text("$ref"); ref != "" && !followed[ref] && rawjson.IsObject(refs.Lookup(ref)) {
			followed[ref] = true // what it leads to may be used elsewhere, and must stay there
			s = s.Without("$ref").With("allOf", rawjson.Array(append(elements(s.Get("allOf")), refs.Lookup(ref))...))
		}
		for _, union := range []string{"allOf", "anyOf", "oneOf"} {
			if s.Get(union) != nil {
				s = s.With(union, mapElements(s.Get(union), func(branch json.RawMessage) json.RawMessage { return edit(branch, depth+1) }))
			}
		}
		return e.apply(s, name).JSON()
	}
	return edit(root, 0)
}

func (e PropertyEdit) apply(s rawjson.Object, name string) rawjson.Object {
	if required := texts(s.Get("required")); slices.Contains(required, name) && (e.Remove || e.Default != nil) {
		s = s.With("required", rawjson.Marshal(slices.DeleteFunc(required, func(other string) bool { return other == name })))
	}
	properties := s.Object("properties")
	switch property := members(properties.Get(name)); {
	case properties.Get(name) == nil:
		return s
	case e.Remove:
		properties = properties.Without(name)
	default:
		if e.Description != "" {
			property = property.With("description", rawjson.Quote(e.Description))
		}
		if e.Default != nil {
			property = property.With("default", e.Default)
		}
		properties = properties.With(name, property.JSON())
	}
	return s.With("properties", properties.JSON())
}
