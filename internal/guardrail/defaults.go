package guardrail

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Defaults are the values that a tool uses for the arguments that a call leaves
// out. Nil has none.
type Defaults struct {
	root shape
	// paths are those of the arguments that have a default, or may hold one.
	paths [][]string
}

// A shape is the part of a schema that leads to defaults.
type shape struct {
	Default             json.RawMessage
	Ref                 string `json:"$ref"`
	Properties          map[string]*shape
	Items               *shape
	AllOf, AnyOf, OneOf []*shape
	Defs                map[string]*shape `json:"$defs"`
	Definitions         map[string]*shape
}

// DefaultsOf reads a tool's input schema.
func DefaultsOf(schema json.RawMessage) *Defaults {
	if !bytes.Contains(schema, []byte(`"default"`)) {
		return nil
	}
	d := new(Defaults)
	_ = json.Unmarshal(schema, &d.root) // a part that is true or false has no default
	leads := func(s *shape) bool { return !rawjson.IsNull(s.Default) || s.Properties != nil || s.Items != nil }
	for name, shapes := range properties(d.expand([]*shape{&d.root})) {
		if slices.ContainsFunc(d.expand(shapes), leads) {
			d.paths = append(d.paths, keyPath(name))
		}
	}
	return d
}

// Judge returns the first rule that a default breaks, of those that the call
// would get. A rule for * is about what the caller sends, and judges none.
func (d *Defaults) Judge(rules []*CallRule, args json.RawMessage) (*CallRule, error) {
	if d == nil {
		return nil, nil
	}
	var concerned []*CallRule
	for _, r := range rules {
		if r.Field != "*" && slices.ContainsFunc(d.paths, func(path []string) bool { return overlap(r.path, path) > 0 }) {
			concerned = append(concerned, r)
		}
	}
	if concerned == nil {
		return nil, nil
	}
	if args = bytes.TrimSpace(args); rawjson.IsNull(args) {
		args = json.RawMessage("{}")
	}
	return Judge(concerned, d.taken(args, []*shape{&d.root}))
}

// taken is a value of the same form with only the defaults, or nil if there are
// none. A null counts as absent, as it does for many tools.
func (d *Defaults) taken(value json.RawMessage, shapes []*shape) json.RawMessage {
	if shapes = d.expand(shapes); len(shapes) == 0 {
		return nil
	}
	if value[0] == '[' {
		return d.takenInList(value, shapes)
	}
	members, err := rawjson.Parse(value)
	if err != nil {
		return nil
	}
	var taken rawjson.Object
	for name, inner := range properties(shapes) {
		if given := members.Get(name); !rawjson.IsNull(given) {
			if below := d.taken(given, inner); below != nil {
				taken = append(taken, rawjson.Member{Name: name, Value: below})
			}
			continue
		}
		for _, s := range d.expand(inner) {
			if !rawjson.IsNull(s.Default) {
				taken = append(taken, rawjson.Member{Name: name, Value: s.Default})
			}
		}
	}
	if taken == nil {
		return nil
	}
	return taken.JSON()
}

func (d *Defaults) takenInList(list json.RawMessage, shapes []*shape) json.RawMessage {
	items := make([]*shape, len(shapes))
	for i, s := range shapes {
		items[i] = s.Items
	}
	elements, _ := rawjson.Elements(list)
	for i, element := range elements {
		if elements[i] = d.taken(element, items); elements[i] == nil {
			elements[i] = json.RawMessage("null") // it keeps the places of the others
		}
	}
	return rawjson.Array(elements...)
}

// expand adds the schemas that may apply to the same value.
func (d *Defaults) expand(shapes []*shape) (all []*shape) {
	for pending := slices.Clip(shapes); len(pending) > 0; pending = pending[1:] {
		if s := pending[0]; s != nil && !slices.Contains(all, s) {
			all = append(all, s)
			pending = append(append(append(append(pending, s.AllOf...), s.AnyOf...), s.OneOf...), d.target(s.Ref))
		}
	}
	return all
}

func (d *Defaults) target(ref string) *shape {
	if name, ok := strings.CutPrefix(ref, "#/$defs/"); ok {
		return d.root.Defs[name]
	} else if name, ok := strings.CutPrefix(ref, "#/definitions/"); ok {
		return d.root.Definitions[name]
	} else if ref == "#" {
		return &d.root
	}
	return nil
}

func properties(shapes []*shape) map[string][]*shape {
	byName := map[string][]*shape{}
	for _, s := range shapes {
		for name, property := range s.Properties {
			byName[name] = append(byName[name], property)
		}
	}
	return byName
}
