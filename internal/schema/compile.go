package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A node holds the everyday keywords of one schema. Nil accepts any value.
type node struct {
	never    bool
	types    []string
	enum     []json.RawMessage // nil for no rule
	fallback json.RawMessage   // the default

	// ref replaces the other keywords. With orNull set, null is also accepted.
	ref    *node
	orNull bool

	bounds  []bound
	pattern *regexp.Regexp
	length  span
	count   span

	items      *node
	names      []string
	properties map[string]*node
	required   []string
	additional *node
	keys       []json.RawMessage // the enum of propertyNames, or nil
}

type span struct{ least, most int }

func (n *node) allows(kind string) bool { return n != nil && slices.Contains(n.types, kind) }

// A compiler builds nodes from valid JSON.
type compiler struct {
	partial  bool // some keyword is left to the full validator
	refs     Resolver
	compiled map[string]*node
}

// newCompiler returns a compiler that follows references into a root's $defs,
// unless an $id might give them another meaning.
func newCompiler(root json.RawMessage) *compiler {
	c := &compiler{compiled: map[string]*node{}}
	if !bytes.Contains(root, []byte(`"$id"`)) {
		c.refs.Root = root
	}
	return c
}

func (c *compiler) compile(raw json.RawMessage) (*node, error) {
	if !rawjson.IsObject(raw) {
		if string(raw) == "false" {
			return &node{never: true}, nil
		}
		return nil, nil
	}
	keywords, err := rawjson.Parse(raw)
	if err != nil {
		return nil, err
	}
	n := new(node)
	return n, c.fill(n, keywords)
}

func (c *compiler) fill(n *node, keywords rawjson.Object) (err error) {
	n.length, n.count, n.fallback = span{most: math.MaxInt}, span{most: math.MaxInt}, keywords.Get("default")
	if ref, orNull := reference(keywords); ref != "" || keywords.Get("$ref") != nil {
		// What stands beside a reference depends on the draft: draft-07 ignores it.
		c.partial, n.orNull = true, orNull
		n.ref, err = c.follow(ref)
		return err
	}
	for _, k := range keywords {
		if err := c.keyword(n, k, keywords); err != nil {
			return fmt.Errorf("%s: %w", k.Name, err)
		}
	}
	return nil
}

func (c *compiler) keyword(n *node, k rawjson.Member, all rawjson.Object) (err error) {
	switch k.Name {
	case "type":
		n.types, err = typeNames(k.Value)
	case "enum":
		c.partial = c.partial || all.Get("const") != nil
		var choices []json.RawMessage
		choices, err = rawjson.Elements(k.Value)
		n.enum = append([]json.RawMessage{}, choices...)
	case "const":
		n.enum = []json.RawMessage{k.Value}
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		var b bound
		b, err = newBound(k)
		if strings.HasSuffix(all.Text("description"), durationHelp) {
			b.text = spellDuration(b.text)
		}
		n.bounds = append(n.bounds, b)
	case "pattern":
		n.pattern, err = regexp.Compile(all.Text("pattern"))
	case "minLength":
		n.length.least, err = size(k.Value)
	case "maxLength":
		n.length.most, err = size(k.Value)
	case "minItems":
		n.count.least, err = size(k.Value)
	case "maxItems":
		n.count.most, err = size(k.Value)
	case "required":
		err = json.Unmarshal(k.Value, &n.required)
	case "properties":
		err = c.properties(n, all.Object("properties"))
	case "items":
		if k.Value[0] == '[' || all.Get("prefixItems") != nil {
			c.partial = true
		} else {
			n.items, err = c.compile(k.Value)
		}
	case "additionalProperties":
		if all.Get("patternProperties") == nil {
			n.additional, err = c.compile(k.Value)
		}
	case "propertyNames":
		c.partial = true
		n.keys, _ = rawjson.Elements(all.Object("propertyNames").Get("enum")) // the full validator judges the rest
	case "allOf", "anyOf", "oneOf", "not", "if", "$dynamicRef", "prefixItems", "contains", "uniqueItems",
		"unevaluatedItems", "unevaluatedProperties", "patternProperties", "minProperties",
		"maxProperties", "dependencies", "dependentRequired", "dependentSchemas":
		c.partial = true
	}
	return err
}

func (c *compiler) properties(n *node, properties rawjson.Object) error {
	n.properties = make(map[string]*node, len(properties))
	for _, p := range properties {
		child, err := c.compile(p.Value)
		if err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		n.names, n.properties[p.Name] = append(n.names, p.Name), child
	}
	return nil
}

func typeNames(raw json.RawMessage) (names []string, err error) {
	if name, ok := rawjson.Unquote(raw); ok {
		names = []string{name}
	} else if err := json.Unmarshal(raw, &names); err != nil {
		return nil, err
	}
	for _, name := range names {
		if article(name) == "" {
			return nil, fmt.Errorf("%q is not one of string, integer, number, boolean, array, object and null", name)
		}
	}
	return names, nil
}

// article gives the name of a type as a sentence has it, or "" if it is none.
func article(kind string) string {
	switch kind {
	case "string", "number", "boolean":
		return "a " + kind
	case "integer", "array", "object":
		return "an " + kind
	case "null":
		return kind
	}
	return ""
}

func size(raw json.RawMessage) (int, error) {
	if rawjson.IsNull(raw) {
		return 0, fmt.Errorf("%s is not a number", raw)
	}
	var n float64
	err := json.Unmarshal(raw, &n)
	return int(min(n, math.MaxInt32)), err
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
// validator. A definition that is itself a reference could loop without reading any input.
func (c *compiler) follow(ref string) (*node, error) {
	name, local := strings.CutPrefix(ref, "#/$defs/")
	if !local || strings.ContainsAny(name, "/~%") {
		return nil, nil
	}
	if n, known := c.compiled[name]; known {
		return n, nil
	}
	keywords, _ := rawjson.Parse(c.refs.Lookup(ref)) // it may be absent, true or false
	if onward, _ := reference(keywords); keywords == nil || onward != "" {
		c.compiled[name] = nil
		return nil, nil
	}
	n := new(node)
	c.compiled[name] = n // before it is filled, since it may hold itself
	return n, c.fill(n, keywords)
}

// The keywords of draft 2020-12 and draft-07, by what their value is.
const (
	holdSchemas = "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties " +
		"propertyNames allOf anyOf oneOf not if then else contentSchema"
	holdNamedSchemas = "properties patternProperties dependentSchemas $defs definitions"
	holdData         = "type enum const default examples title description format deprecated readOnly writeOnly " +
		"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern contentEncoding contentMediaType " +
		"minItems maxItems uniqueItems minContains maxContains required minProperties maxProperties dependentRequired dependencies " +
		"$ref $schema $id $anchor $dynamicRef $dynamicAnchor $comment"
)

// CheckKeywords refuses a keyword that JSON Schema does not have, unless it
// starts with x-. A validator ignores one, so a misspelt rule would allow all.
func CheckKeywords(raw json.RawMessage) error {
	children, _ := rawjson.Elements(raw)
	keywords, _ := rawjson.Parse(raw)
	known := strings.Fields(holdSchemas + " " + holdNamedSchemas + " " + holdData)
	for _, k := range keywords {
		switch {
		case slices.Contains(strings.Fields(holdSchemas), k.Name):
			children = append(children, k.Value)
		case slices.Contains(strings.Fields(holdNamedSchemas), k.Name):
			for _, named := range keywords.Object(k.Name) {
				children = append(children, named.Value)
			}
		case !slices.Contains(known, k.Name) && !strings.HasPrefix(k.Name, "x-"):
			return fmt.Errorf("%q is no keyword of JSON Schema%s", k.Name, names.Hint(k.Name, known))
		}
	}
	for _, child := range children {
		if err := CheckKeywords(child); err != nil {
			return err
		}
	}
	return nil
}

// AllowNull widens every keyword of a schema that would refuse a null.
func AllowNull(s rawjson.Object) rawjson.Object {
	const onlyNull = `{"type":"null"}`
	if slices.ContainsFunc([]string{"const", "allOf", "oneOf", "not", "$ref"}, func(keyword string) bool { return s.Get(keyword) != nil }) {
		return rawjson.Object{{Name: "anyOf", Value: rawjson.Array(s.JSON(), json.RawMessage(onlyNull))}}
	}
	for keyword, addition := range map[string]string{"type": `"null"`, "enum": "null", "anyOf": onlyNull} {
		value := s.Get(keyword)
		if value == nil {
			continue
		}
		choices, err := rawjson.Elements(value)
		if err != nil {
			choices = []json.RawMessage{value}
		}
		if !slices.ContainsFunc(choices, func(choice json.RawMessage) bool { return string(choice) == addition }) {
			s = s.With(keyword, rawjson.Array(append(choices, json.RawMessage(addition))...))
		}
	}
	return s
}
