package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
)

const (
	// inlineSize is the largest schema that is copied to where it is used.
	// Larger ones go under $defs, so references cannot multiply a schema.
	inlineSize = 1 << 10
	// inlineDepth is how many definitions may be in conversion at once.
	inlineDepth = 12
	// costOfSchema is what each schema counts against limits.document, in bytes.
	costOfSchema = 128
	defsPrefix   = "#/$defs/"
)

// A converter turns the schemas of a document into JSON Schema 2020-12, for
// either input or output.
type converter struct {
	doc    *document
	output bool

	defs  map[*node]*definition
	names map[string]*definition
	uses  map[string]int
	depth int
	// work is what is left of limits.document: composition can copy much.
	work int
}

// A schema is converted keywords, and the definitions that they refer to.
type schema struct {
	rawjson.Object
	refs []*definition
}

// A definition is a schema that more than one place may lead to. It is
// converted once.
type definition struct {
	schema
	node        *node
	name        string // given when a $ref first needs one
	begun, done bool
	err         error
}

func newConverter(doc *document, output bool) *converter {
	return &converter{
		doc: doc, output: output, work: int(doc.set.Limits.Document),
		defs: map[*node]*definition{}, names: map[string]*definition{}, uses: map[string]int{},
	}
}

func (c *converter) spend(work int) error {
	c.work -= work
	if c.work < 0 && c.doc.fatal == nil {
		c.doc.fatal = fmt.Errorf("the document's schemas grow past %d bytes (limits.document): choose some operations with include", c.doc.set.Limits.Document)
	}
	return cmp.Or(c.doc.fatal, c.doc.ctx.Err())
}

// whole converts a schema to its own keywords, never to a reference.
func (c *converter) whole(n *node) (schema, error) {
	def, err := c.define(n)
	if err != nil {
		return schema{}, err
	}
	c.complete(def)
	return def.schema, def.err
}

// nested converts a schema inside another.
func (c *converter) nested(n *node) (schema, error) {
	if n.get("$ref") == nil && n.get("allOf") == nil {
		return c.merge(n)
	}
	def, err := c.define(n)
	if err != nil {
		return schema{}, err
	}
	if c.depth < inlineDepth {
		c.complete(def)
	}
	if def.done && (def.err != nil || def.Size() <= inlineSize) {
		return def.schema, def.err
	}
	return schema{rawjson.Object{{Name: "$ref", Value: rawjson.Quote(defsPrefix + c.nameOf(def))}}, []*definition{def}}, nil
}

func (c *converter) define(n *node) (*definition, error) {
	n, err := c.doc.follow(n, func(ref *node) bool { return len(ref.all()) == 1 })
	if err != nil {
		return nil, err
	}
	if c.defs[n] == nil {
		c.defs[n] = &definition{node: n}
	}
	return c.defs[n], nil
}

func (c *converter) complete(def *definition) {
	if !def.begun {
		def.begun = true
		c.depth++
		def.schema, def.err = c.merge(def.node)
		c.depth--
		def.done, def.err = true, cmp.Or(def.err, c.spend(def.Size()))
	}
}

func (c *converter) nameOf(def *definition) string {
	if def.name == "" {
		base := modelapi.NameRule{Extra: "-."}.Assign([]string{def.node.name}, nil)[0]
		for def.name = base; c.names[def.name] != nil; def.name = base + "_" + strconv.Itoa(c.uses[base]+1) {
			c.uses[base]++
		}
		c.names[def.name] = def
	}
	return def.name
}

// finish makes a schema self-contained, with all that it reaches and no more.
func (c *converter) finish(root schema) (json.RawMessage, error) {
	var defs rawjson.Object
	seen, inPlace := map[*definition]bool{}, map[*definition]bool{}
	for pending := slices.Clone(root.refs); len(pending) > 0; pending = pending[1:] {
		if def := pending[0]; !seen[def] {
			c.complete(def)
			if err := cmp.Or(def.err, c.spend(len(def.refs))); err != nil {
				return nil, err
			}
			seen[def], pending = true, append(pending, def.refs...)
			defs = append(defs, rawjson.Member{Name: def.name, Value: def.JSON()})
		}
	}
	for _, def := range defs {
		if c.loops(c.names[def.Name], inPlace, 0) {
			return nil, errors.New("the schema " + def.Name + " is in a loop of references that never reaches a value")
		}
	}
	if defs != nil {
		root.Object = root.With("$defs", defs.JSON())
	}
	return root.JSON(), nil
}

// loops reports whether a definition leads back to itself while it describes
// the same value. A validator would never return from one.
func (c *converter) loops(def *definition, underWay map[*definition]bool, depth int) bool {
	if looping, known := underWay[def]; known || depth > longestChain {
		return looping || !known
	}
	underWay[def] = true
	for pending := []rawjson.Object{def.Object}; len(pending) > 0; pending = pending[1:] {
		if ref := pending[0].Text("$ref"); ref != "" && c.loops(c.names[ref[len(defsPrefix):]], underWay, depth+1) {
			return true
		}
		pending = slices.Concat(pending, branches(pending[0], "anyOf"), branches(pending[0], "allOf"))
	}
	underWay[def] = false
	return false
}

func branches(s rawjson.Object, keyword string) (all []rawjson.Object) {
	items, _ := rawjson.Elements(s.Get(keyword))
	for _, item := range items {
		branch, _ := rawjson.Parse(item)
		all = append(all, branch)
	}
	return all
}

// is reports whether converted keywords allow a type by name.
func is(s rawjson.Object, kind string) bool {
	types := node{raw: s.Get("type")}
	return types.raw != nil && slices.Contains(types.texts(), kind)
}
