package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/yamljson"
)

// A decoder fills structs from a YAML tree.
type decoder struct {
	file, dir string
	vars      *variables
	expanded  map[string]bool
}

// A place is where a value stands, with the tags that hold there.
type place struct {
	field
	path string
	line int
}

func (p place) entry(key *yaml.Node) place { return place{p.field, join(p.path, key.Value), key.Line} }

func (d *decoder) errorf(at place, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if at.path != "" {
		message = at.path + ": " + message
	}
	return &Error{Position{d.file, at.line}, message}
}

func (d *decoder) value(n *yaml.Node, v reflect.Value, at place) error {
	switch kind := v.Kind(); {
	case isRaw(v.Type()):
		v.SetBytes(yamljson.Encode(n))
		return nil
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, v.Elem(), at)
	case kind == reflect.Slice:
		return d.list(n, v, at)
	case kind != reflect.Struct && kind != reflect.Map:
		return d.scalar(n, v, at)
	case n.Kind != yaml.MappingNode && !yamljson.IsNull(n):
		return d.errorf(at, "expected keys and values, as in {key: value}, but found %s", describe(n))
	case kind == reflect.Map:
		return d.mapping(n, v, at)
	}
	return d.structure(n, v, at)
}

func isEmpty(n *yaml.Node) bool { return yamljson.IsNull(n) || n.Value == "" && len(n.Content) == 0 }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, at place) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if yamljson.IsNull(item) && v.Type().Elem().Kind() == reflect.Struct {
			return d.errorf(place{path: at.path, line: item.Line}, "has an empty entry: fill it in, or remove it")
		}
		if err := d.value(item, v.Index(i), place{at.field, fmt.Sprintf("%s[%d]", at.path, i), item.Line}); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, at place) error {
	v.Set(reflect.MakeMap(v.Type()))
	for key, value := range yamljson.Entries(n) {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(value, item, at.entry(key)); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(key.Value).Convert(v.Type().Key()), item)
	}
	return nil
}

func (d *decoder) structure(n *yaml.Node, v reflect.Value, at place) error {
	parts := partsOf(v)
	for _, part := range parts {
		d.prepare(part, at)
	}
	fields, present := fieldsOf(v.Type()), map[string]place{}
	for key, value := range yamljson.Entries(n) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == key.Value })
		if i < 0 {
			return d.errorf(place{path: at.path, line: key.Line}, "unknown key %q%s", key.Value, keyHint(key.Value, fields))
		}
		here := at.entry(key)
		here.field = fields[i]
		here.flags = slices.Concat(here.flags, inherited(at.flags))
		if isEmpty(value) && (here.has("filled") || here.has("kind")) {
			return d.errorf(here, "is empty: give it a value, or remove the key")
		}
		if yamljson.IsNull(value) {
			continue
		}
		present[key.Value] = here
		if err := d.value(value, v.FieldByIndex(here.index), here); err != nil {
			return err
		}
	}
	if err := d.checkKeys(fields, present, at); err != nil {
		return err
	}
	for _, part := range parts {
		if c, ok := part.Addr().Interface().(checker); ok {
			if err := c.check(); err != nil {
				return d.locate(err, present, at)
			}
		}
	}
	return nil
}

// inherited picks the flags that hold for all that is inside a field.
func inherited(flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(f string) bool { return f != "literal" && f != "secret" })
}

// partsOf lists a struct's inline structs, and then the struct itself.
func partsOf(v reflect.Value) []reflect.Value {
	var parts []reflect.Value
	for f := range v.Type().Fields() {
		if f.Tag.Get("yaml") == ",inline" {
			parts = append(parts, partsOf(v.FieldByIndex(f.Index))...)
		}
	}
	return append(parts, v)
}

func (d *decoder) prepare(v reflect.Value, at place) {
	if s, ok := v.Addr().Interface().(defaulter); ok {
		s.setDefaults()
	}
	for f := range v.Type().Fields() {
		if f.Type == reflect.TypeFor[Position]() {
			v.FieldByIndex(f.Index).Set(reflect.ValueOf(Position{d.file, at.line}))
		}
	}
}

func (d *decoder) checkKeys(fields []field, present map[string]place, at place) error {
	absent := func(key string) bool { return present[key].line == 0 }
	if required := keysWith(fields, "required"); slices.ContainsFunc(required, absent) {
		return d.errorf(at, "the key %q is missing", required[slices.IndexFunc(required, absent)])
	}
	kinds := keysWith(fields, "kind")
	switch found := slices.DeleteFunc(slices.Clone(kinds), absent); {
	case len(kinds) > 0 && len(found) == 0:
		return d.errorf(at, "needs one of these keys: %s", strings.Join(kinds, ", "))
	case len(found) > 1:
		return d.errorf(at, "has both %s and %s: keep one", found[0], found[1])
	}
	return nil
}

// locate gives a line to the error of a [checker].
func (d *decoder) locate(err error, present map[string]place, at place) error {
	if _, located := errors.AsType[*Error](err); located {
		return err
	}
	if e, ok := errors.AsType[*keyError](err); ok {
		at = place{path: join(at.path, e.key), line: cmp.Or(present[e.key].line, at.line)}
	}
	return d.errorf(at, "%v", err)
}

// keyHint names the nearest valid key, or else where the key belongs.
func keyHint(key string, fields []field) string {
	keys := keysWith(fields, "")
	if hint := names.Hint(key, keys); hint != "" {
		return hint
	}
	hint := ". The keys here are: " + strings.Join(keys, ", ")
	if home, ok := homeOf(reflect.TypeFor[Inventory](), "", key); ok {
		return ", which belongs under " + cmp.Or(home, "no other key") + hint
	}
	return hint
}
