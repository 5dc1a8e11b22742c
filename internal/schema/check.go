package schema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A checker applies nodes to valid JSON. Its methods return the completed
// value, or nil if nothing changed.
type checker struct{ complete bool }

func (c checker) check(n *node, value json.RawMessage) (json.RawMessage, *Error) {
	if n == nil || n.orNull && rawjson.IsNull(value) {
		return nil, nil
	}
	if n.ref != nil {
		return c.check(n.ref, value)
	}
	if n.never {
		return nil, problem("is not allowed")
	}
	kind := rawjson.TypeOf(value)
	if n.types != nil && !n.allows(kind) && (kind != "number" || !n.allows("integer")) {
		return nil, wrongType(n, article(kind))
	}
	if n.enum != nil && !slices.ContainsFunc(n.enum, func(choice json.RawMessage) bool { return equal(choice, value) }) {
		return nil, problem("must be one of %s", shorten(string(rawjson.Array(n.enum...)), 500))
	}
	switch kind {
	case "number":
		return c.number(n, value)
	case "string":
		return nil, checkString(n, value)
	case "array":
		return c.array(n, value)
	case "object":
		return c.object(n, value)
	}
	return nil, nil
}

func (c checker) number(n *node, value json.RawMessage) (json.RawMessage, *Error) {
	integer := n.types != nil && !n.allows("number")
	if !integer && n.bounds == nil {
		return nil, nil
	}
	num, err := parseNumber(value)
	if err != nil {
		return nil, problem("%v", err)
	}
	if integer && !num.whole() {
		return nil, wrongType(n, string(value))
	}
	for _, b := range n.bounds {
		if err := b.check(num); err != nil {
			return nil, err
		}
	}
	if c.complete && integer && num.exact != nil {
		return json.RawMessage(rawjson.PlainNumber(string(value))), nil
	}
	return nil, nil
}

func checkString(n *node, value json.RawMessage) *Error {
	if n.pattern == nil && n.length.least == 0 && n.length.most >= len(value) {
		return nil
	}
	text, _ := rawjson.Unquote(value)
	if err := n.length.check(utf8.RuneCountInString(text), "characters"); err != nil {
		return err
	}
	if n.pattern != nil && !n.pattern.MatchString(text) {
		return problem("must match the pattern %s", n.pattern)
	}
	return nil
}

func (c checker) array(n *node, value json.RawMessage) (json.RawMessage, *Error) {
	elements, _ := rawjson.Elements(value)
	if err := n.count.check(len(elements), "items"); err != nil {
		return nil, err
	}
	edited := false
	for i, element := range elements {
		changed, err := c.check(n.items, element)
		if err != nil {
			return nil, err.under("[" + strconv.Itoa(i) + "]")
		}
		if changed != nil {
			elements[i], edited = changed, true
		}
	}
	if edited {
		return rawjson.Array(elements...), nil
	}
	return nil, nil
}

func (c checker) object(n *node, value json.RawMessage) (json.RawMessage, *Error) {
	members, _ := rawjson.Parse(value)
	if err := checkKeys(n, members); err != nil {
		return nil, err
	}
	edited := false
	for i, m := range members {
		child, known := n.properties[m.Name]
		if !known {
			child = n.additional
			if (child != nil && child.never) || c.respells(n, m.Name) {
				return nil, unknown(m.Name, n.names)
			}
		}
		changed, err := c.check(child, m.Value)
		if err != nil {
			return nil, err.under(shorten(m.Name, 100))
		}
		if changed != nil {
			members[i].Value, edited = changed, true
		}
	}
	for _, name := range n.required {
		if members.Get(name) == nil {
			return nil, problem("is required").under(name)
		}
	}
	for _, name := range n.names {
		if child := n.properties[name]; c.complete && child != nil && child.fallback != nil && members.Get(name) == nil {
			members, edited = append(members, rawjson.Member{Name: name, Value: child.fallback}), true
		}
	}
	if edited {
		return members.JSON(), nil
	}
	return nil, nil
}

func checkKeys(n *node, members rawjson.Object) *Error {
	if len(n.keys) == 0 {
		return nil
	}
	for _, m := range members {
		key := rawjson.Quote(m.Name)
		if !slices.ContainsFunc(n.keys, func(choice json.RawMessage) bool { return equal(choice, key) }) {
			return problem("the key %q must be one of %s", shorten(m.Name, 100), shorten(string(rawjson.Array(n.keys...)), 500))
		}
	}
	return nil
}

// respells reports whether an undeclared name is a declared one in another
// case, which encoding/json would read into that field unchecked.
func (c checker) respells(n *node, name string) bool {
	return c.complete && slices.ContainsFunc(n.names, func(declared string) bool { return strings.EqualFold(declared, name) })
}

func (s span) check(n int, unit string) *Error {
	switch {
	case n < s.least:
		return problem("has %d %s, and must have at least %d", n, unit, s.least)
	case n > s.most:
		return problem("has %d %s, and must have at most %d", n, unit, s.most)
	}
	return nil
}

func unknown(name string, known []string) *Error {
	hint := names.Hint(name, known)
	if hint == "" && len(known) > 0 {
		hint = ". The fields are: " + shorten(strings.Join(known, ", "), 500)
	}
	return problem("unknown field%s", hint).under(shorten(name, 100))
}

func wrongType(n *node, got string) *Error {
	wanted := make([]string, len(n.types))
	for i, kind := range n.types {
		wanted[i] = article(kind)
	}
	return problem("must be %s, not %s", strings.Join(wanted, " or "), got)
}

func equal(a, b json.RawMessage) bool {
	if bytes.Equal(a, b) {
		return true
	}
	if rawjson.TypeOf(a) != rawjson.TypeOf(b) {
		return false
	}
	if x, ok := rawjson.Unquote(a); ok {
		y, _ := rawjson.Unquote(b)
		return x == y
	}
	x, errX := decode(a)
	y, errY := decode(b)
	return errX == nil && errY == nil && jsonschema.Equal(x, y)
}
