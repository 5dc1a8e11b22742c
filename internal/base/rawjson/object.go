// Package rawjson reads and edits JSON without decoding its values, so that
// property order, unknown fields and large integers survive every hop.
package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
)

// A Member is one property of an object. Its value is valid JSON.
type Member struct {
	Name  string
	Value json.RawMessage
}

// An Object is a JSON object split into its members, in order. No method
// changes the receiver, so an Object may be shared between goroutines.
type Object []Member

// Get returns the named member's value, or nil if there is none.
func (o Object) Get(name string) json.RawMessage {
	for i := range o {
		if o[i].Name == name {
			return o[i].Value
		}
	}
	return nil
}

// Text returns the named member as a string, or "" if it is not one.
func (o Object) Text(name string) string {
	s, _ := Unquote(o.Get(name))
	return s
}

// True reports whether the named member is the literal true.
func (o Object) True(name string) bool { return string(o.Get(name)) == "true" }

// Object returns the named member split in turn, or nil if it is no object.
func (o Object) Object(name string) Object {
	value := o.Get(name)
	if !IsObject(value) {
		return nil
	}
	inner, _ := Parse(value)
	return inner
}

// With returns a copy in which the named member has the given value. An
// existing member keeps its place, and a new one goes last.
func (o Object) With(name string, value json.RawMessage) Object {
	out := append(make(Object, 0, len(o)+1), o...)
	for i := range out {
		if out[i].Name == name {
			out[i].Value = value
			return out
		}
	}
	return append(out, Member{name, value})
}

// Without returns the object less the named members.
func (o Object) Without(names ...string) Object {
	named := func(m Member) bool { return slices.Contains(names, m.Name) }
	if !slices.ContainsFunc(o, named) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), named)
}

// Equal reports whether two objects have the same members, byte for byte and in order.
func (o Object) Equal(other Object) bool {
	return slices.EqualFunc(o, other, func(a, b Member) bool { return a.Name == b.Name && bytes.Equal(a.Value, b.Value) })
}

// Size is the length of the encoded object, unless a name needs escapes.
func (o Object) Size() int {
	size := 2 + max(len(o)-1, 0)
	for _, m := range o {
		size += len(m.Name) + len(`"":`) + len(m.Value)
	}
	return size
}

// Append appends the encoded object to dst.
func (o Object) Append(dst []byte) []byte {
	dst = append(slices.Grow(dst, o.Size()), '{')
	for i, m := range o {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(AppendQuote(dst, m.Name), ':')
		dst = append(dst, m.Value...)
	}
	return append(dst, '}')
}

// JSON returns the encoded object. A nil Object is {}.
func (o Object) JSON() json.RawMessage { return o.Append(nil) }

// MarshalJSON implements [json.Marshaler].
func (o Object) MarshalJSON() ([]byte, error) { return o.JSON(), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (o *Object) UnmarshalJSON(data []byte) (err error) {
	if IsNull(data) {
		return nil
	}
	*o, err = Parse(slices.Clone(data))
	return err
}
