package openapi

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A node is a value in a document. It is split only when something inside is
// asked for, so examples and unused schemas cost no more than a scan. Each
// value has one node, whose address identifies it. Nil is an absent value, and
// every method accepts it.
type node struct {
	file *file
	name string // its key or index in its parent
	raw  json.RawMessage

	split    bool
	children []*node
	byName   map[string]*node // only for many children
}

// all lists the members of an object or the items of an array.
func (n *node) all() []*node {
	if n == nil {
		return nil
	}
	if !n.split {
		n.split = true
		if n.isObject() {
			members, _ := rawjson.Parse(n.raw) // the whole file was checked
			for _, m := range members {
				n.children = append(n.children, &node{file: n.file, name: m.Name, raw: m.Value})
			}
		} else if n.isArray() {
			items, _ := rawjson.Elements(n.raw)
			for i, item := range items {
				n.children = append(n.children, &node{file: n.file, name: strconv.Itoa(i), raw: item})
			}
		}
	}
	return n.children
}

func (n *node) get(name string) *node {
	const few = 16
	children := n.all()
	if len(children) <= few {
		for _, child := range children {
			if child.name == name {
				return child
			}
		}
		return nil
	}
	if n.byName == nil {
		n.byName = make(map[string]*node, len(children))
		for _, child := range children {
			n.byName[child.name] = child
		}
	}
	return n.byName[name]
}

func (n *node) starts(c byte) bool { return n != nil && n.raw[0] == c }
func (n *node) isObject() bool     { return n.starts('{') }
func (n *node) isArray() bool      { return n.starts('[') }
func (n *node) isString() bool     { return n.starts('"') }
func (n *node) isTrue() bool       { return n.starts('t') }
func (n *node) isFalse() bool      { return n.starts('f') }
func (n *node) isNumber() bool {
	return n.starts('-') || n != nil && '0' <= n.raw[0] && n.raw[0] <= '9'
}

// isSet reports whether a flag is true, in quotes or not.
func (n *node) isSet() bool { return n.isTrue() || n.isString() && strings.EqualFold(n.text(), "true") }

// text is a string, or a number as written: YAML makes one of version: 2.0.
func (n *node) text() string {
	if n.isNumber() {
		return string(n.raw)
	} else if !n.isString() {
		return ""
	}
	text, _ := rawjson.Unquote(n.raw)
	return text
}

// texts reads a list of strings, or a single one.
func (n *node) texts() (texts []string) {
	if n.isString() {
		return []string{n.text()}
	}
	for _, item := range n.all() {
		if text := item.text(); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// compact is a copy of the value with no space between its tokens.
func (n *node) compact() json.RawMessage {
	value, _ := rawjson.Compact(n.raw, len(n.raw))
	return value
}
