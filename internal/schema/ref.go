package schema

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// newCompiler returns a compiler that follows references into a root's $defs,
// unless an $id might give them another meaning.
func newCompiler(root json.RawMessage) *compiler {
	c := &compiler{defs: map[string]json.RawMessage{}, compiled: map[string]*node{}}
	if keywords, _ := rawjson.Parse(root); keywords.Get("$defs") != nil && !bytes.Contains(root, []byte(`"$id"`)) {
		for _, def := range keywords.Object("$defs") {
			c.defs[def.Name] = def.Value
		}
	}
	return c
}

// reference returns the $ref of a schema that is one, or is one or else null,
// as the schema of a pointer is.
func reference(keywords rawjson.Object) (ref string, orNull bool) {
	if keywords.Get("$ref") != nil || keywords.Get("anyOf") == nil {
		return keywords.Text("$ref"), false
	}
	branches, _ := rawjson.Elements(keywords.Get("anyOf"))
	if len(branches) != 2 || string(branches[1]) != `{"type":"null"}` {
		return "", false
	}
	first, _ := rawjson.Parse(branches[0])
	return first.Text("$ref"), true
}

// follow returns the node of a definition, or nil to leave it to the full
// validator. A definition that is itself a reference could loop on the spot.
func (c *compiler) follow(ref string) (*node, error) {
	name, local := strings.CutPrefix(ref, "#/$defs/")
	if !local || strings.ContainsAny(name, "/~%") {
		return nil, nil
	}
	if n, known := c.compiled[name]; known {
		return n, nil
	}
	keywords, _ := rawjson.Parse(c.defs[name]) // it may be absent, true or false
	if onward, _ := reference(keywords); keywords == nil || onward != "" {
		c.compiled[name] = nil
		return nil, nil
	}
	n := new(node)
	c.compiled[name] = n // before it is filled, since it may hold itself
	return n, c.fill(n, keywords)
}
