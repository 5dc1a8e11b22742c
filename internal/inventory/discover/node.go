package discover

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A node is a valid JSON value, split only as far as it is looked at: Claude
// Code stores megabytes of history beside its servers. A nil node is absent.
type node struct {
	raw jsontext.Value
	// line is where it starts, or 0 in a file that was not JSON.
	line  int
	split []member
}

type member struct {
	name string
	*node
	// repeated means that it replaced an earlier member of the same name.
	repeated bool
}

func (n *node) isObject() bool { return n != nil && n.raw.Kind() == '{' }

func (n *node) isArray() bool { return n != nil && n.raw.Kind() == '[' }

// members lists an object's members. Of two with one name the later counts,
// as it does in the editors.
func (n *node) members() []member {
	if !n.isObject() {
		return nil
	}
	if n.split != nil {
		return n.split
	}
	index := map[string]int{}
	dec := jsontext.NewDecoder(bytes.NewBuffer(n.raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	line, counted := n.line, 0
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		var name, value jsontext.Value
		name, _ = dec.ReadValue()
		m := member{}
		m.name, _ = rawjson.Unquote(name)
		value, err = dec.ReadValue()
		end := int(dec.InputOffset())
		start := end - len(value)
		if line > 0 {
			line, counted = line+bytes.Count(n.raw[counted:start], []byte("\n")), start
		}
		m.node = &node{raw: n.raw[start:end], line: line}
		if i, seen := index[m.name]; seen {
			m.repeated = true
			n.split[i] = m
		} else {
			index[m.name] = len(n.split)
			n.split = append(n.split, m)
		}
	}
	return n.split
}

// field returns the first of the named members that is not null. Names match
// whatever their case, spaces, hyphens and underscores, but an exact one wins.
func (n *node) field(names ...string) *node {
	for _, name := range names {
		for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, sameWord} {
			for _, m := range n.members() {
				if same(m.name, name) && !rawjson.IsNull(m.raw) {
					return m.node
				}
			}
		}
	}
	return nil
}

func sameWord(a, b string) bool { return !strings.ContainsAny(b, `/\`) && fold(a) == fold(b) }

func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(strings.TrimSpace(word)))
}

func (n *node) at(path ...string) *node {
	for _, name := range path {
		n = n.field(name)
	}
	return n
}

// over returns an object with n's members, and those of weaker that it lacks.
func (n *node) over(weaker *node) *node {
	if !n.isObject() || !weaker.isObject() {
		return cmp.Or(n, weaker)
	}
	merged := &node{raw: n.raw, line: n.line, split: slices.Clone(n.members())}
	for _, m := range weaker.members() {
		if i := slices.IndexFunc(merged.split, func(own member) bool { return own.name == m.name }); i >= 0 {
			merged.split[i].node = merged.split[i].over(m.node)
		} else {
			merged.split = append(merged.split, m)
		}
	}
	return merged
}

func (n *node) elements() []*node {
	if !n.isArray() {
		return nil
	}
	values, _ := rawjson.Elements(n.raw)
	nodes := make([]*node, len(values))
	for i, value := range values {
		nodes[i] = &node{raw: jsontext.Value(value)}
	}
	return nodes
}

var errNotText = errors.New("must be text")

// scalar returns a string, or a number or boolean as it was written.
func (n *node) scalar() (string, error) {
	if n == nil {
		return "", nil
	}
	if n.isObject() || n.isArray() || rawjson.IsNull(n.raw) {
		return "", errNotText
	}
	if text, ok := rawjson.Unquote(n.raw); ok {
		return text, nil
	}
	return string(n.raw), nil
}

// text is a scalar with no spaces around it, or "" for anything else.
func (n *node) text() string {
	text, _ := n.scalar()
	return strings.TrimSpace(text)
}

// is reports whether the node spells a boolean.
func (n *node) is(want bool) bool {
	switch strings.ToLower(n.text()) {
	case "true", "yes", "on", "1":
		return want
	case "false", "no", "off", "0":
		return !want
	}
	return false
}

func (n *node) number() float64 {
	number, _ := strconv.ParseFloat(n.text(), 64)
	return number
}

func (n *node) has(text string) bool {
	return slices.ContainsFunc(n.elements(), func(e *node) bool { return e.text() == text })
}
