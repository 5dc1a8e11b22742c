package schema

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A field is a struct field as encoding/json sees it.
type field struct {
	reflect.StructField
	name     string
	depth    int
	named    bool // by its tag
	omitted  bool // omitempty or omitzero
	quoted   bool // the string option
	indirect bool // promoted through a pointer, which may be nil
}

// jsonFields lists a struct's fields by the rules of encoding/json: of those
// that share a name the shallowest wins, then the tagged one, else none.
func jsonFields(t reflect.Type) []field {
	all := collect(t, field{}, nil)
	var visible []field
	for i, f := range all {
		hidden := false
		for j, rival := range all {
			beats := rival.depth < f.depth || (rival.depth == f.depth && (rival.named || !f.named))
			hidden = hidden || (i != j && rival.name == f.name && beats)
		}
		if !hidden {
			visible = append(visible, f)
		}
	}
	return visible
}

func collect(t reflect.Type, parent field, outer []reflect.Type) (fields []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for sf := range t.Fields() {
		tag := sf.Tag.Get("json")
		options := strings.Split(tag, ",")
		f := field{
			StructField: sf, name: cmp.Or(options[0], sf.Name), depth: len(outer), named: options[0] != "",
			omitted:  slices.Contains(options[1:], "omitempty") || slices.Contains(options[1:], "omitzero"),
			quoted:   slices.Contains(options[1:], "string"),
			indirect: parent.indirect,
		}
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		f.quoted = f.quoted && inner.Kind() != reflect.Struct // as for encoding/json
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedded && !f.named:
			f.indirect = f.indirect || inner != sf.Type
			fields = append(fields, collect(inner, f, append(outer, t))...)
		case embedded || sf.IsExported():
			fields = append(fields, f)
		}
	}
	return fields
}
