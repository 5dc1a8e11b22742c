package modelapi

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// A Schema is an input schema in the portable form: an object with properties
// and no union at its root, legal argument names, items on every array, and
// references to $defs only. It is safe for concurrent use.
type Schema struct {
	root     rawjson.Object // with the original argument names
	defs     map[string]rawjson.Object
	defNames []string
	names    []string // for each of the root's properties
	// Note states what the root's union said, for the tool's description.
	Note string
}

// NewSchema converts any schema. What it cannot understand, it leaves unconstrained.
func NewSchema(input json.RawMessage, arguments NameRule) *Schema {
	n := &normalizer{refs: schema.Resolver{Root: input}, names: map[string]string{}, defs: map[string]rawjson.Object{}}
	root := n.schema(input, 0)
	n.drain()

	s := &Schema{defs: n.defs}
	forms := slices.DeleteFunc(slices.Clone(s.flattener().alternatives(root)), func(form rawjson.Object) bool {
		return form.Get("type") != nil && !slices.Contains(types(form), "object")
	})
	for i, form := range forms {
		forms[i] = objectRoot(form)
	}
	s.root = objectRoot(unite(forms))
	s.names = arguments.Assign(memberNames(s.root.Object("properties")), nil)
	s.Note = choiceNote(forms, s)
	s.reach(s.root)
	return s
}

// Portable is [NewSchema] with the argument names that every API takes.
func Portable(input json.RawMessage) *Schema { return NewSchema(input, NameRule{LetterFirst: true}) }

// objectRoot keeps only the keywords that every API allows at the root.
func objectRoot(s rawjson.Object) rawjson.Object {
	properties := s.Object("properties")
	declared := index(properties)
	for _, name := range required(s) {
		if declared[name] == nil {
			declared[name] = json.RawMessage("{}")
			properties = append(properties, rawjson.Member{Name: name, Value: declared[name]})
		}
	}
	root := typed("object").With("properties", properties.JSON())
	for _, k := range s {
		if slices.Contains([]string{"title", "description", "required", "additionalProperties", "patternProperties"}, k.Name) {
			root = append(root, k)
		}
	}
	return root
}

// reach lists the definitions that a schema uses, directly or not.
func (s *Schema) reach(root rawjson.Object) {
	seen := map[string]bool{}
	var visit func(json.RawMessage) json.RawMessage
	visit = func(raw json.RawMessage) json.RawMessage {
		schema := parse(raw)
		if name := refName(schema); name != "" && !seen[name] {
			seen[name], s.defNames = true, append(s.defNames, name)
		}
		mapChildren(schema, visit)
		return raw
	}
	mapChildren(root, visit)
	for i := 0; i < len(s.defNames); i++ { //nolint:intrange // the list grows meanwhile
		visit(s.defs[s.defNames[i]].JSON())
	}
}

// JSON returns the schema.
func (s *Schema) JSON() json.RawMessage {
	var defs rawjson.Object
	for _, name := range s.defNames {
		defs = append(defs, rawjson.Member{Name: name, Value: s.defs[name].JSON()})
	}
	return withDefs(s.renamed(), defs).JSON()
}

func withDefs(root, defs rawjson.Object) rawjson.Object {
	if len(defs) == 0 {
		return root
	}
	return root.With("$defs", defs.JSON())
}

// renamed is the root under the argument names that the model sees.
func (s *Schema) renamed() rawjson.Object {
	properties := s.root.Object("properties")
	for i := range properties {
		properties[i].Name = s.names[i]
	}
	root := s.root.With("properties", properties.JSON())
	if names := required(s.root); len(names) > 0 {
		root = root.With("required", rawjson.Marshal(s.rename(names)))
	}
	return root
}

func (s *Schema) rename(originals []string) []string {
	shown := map[string]string{}
	for i, p := range s.root.Object("properties") {
		shown[p.Name] = s.names[i]
	}
	names := make([]string, len(originals))
	for i, original := range originals {
		names[i] = shown[original]
	}
	return names
}

// choiceNote says which arguments each form of a root union requires.
func choiceNote(forms []rawjson.Object, s *Schema) string {
	var choices []string
	for _, form := range forms {
		names := slices.DeleteFunc(s.rename(required(form)), func(name string) bool { return name == "" })
		if len(names) == len(required(s.root)) {
			return "" // this form needs nothing more than the schema says
		}
		if choice := "(" + strings.Join(names, ", ") + ")"; !slices.Contains(choices, choice) {
			choices = append(choices, choice)
		}
	}
	if len(choices) < 2 {
		return ""
	}
	return "Give one of these sets of arguments: " + strings.Join(choices, " or ") + "."
}
