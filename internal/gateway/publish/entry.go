package publish

import (
	"cmp"
	"encoding/json"
	"hash/crc64"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// An Entry is a tool, prompt, resource or template as it is published.
type Entry struct {
	// Name is the published name or URI, and OwnName the one that Service uses.
	Name, Service, OwnName string
	// ShortName is its name within its service: OwnName, unless an override gives another.
	ShortName string
	// Tool is as the overrides show it, and nil for the other kinds.
	Tool *service.Tool

	// alias is a name that answers but is not listed, or "".
	alias string
	// fullName is what Name was before it was shortened or repaired, if it was.
	fullName string

	// bit is its place in a view. It is 0, which no view has, if it is in no index.
	bit int

	def     rawjson.Object
	relayed bool // from an MCP server, whose own shapes pass wherever they are valid
	// standIn is the schema of what may come in place of its result.
	standIn json.RawMessage
	// own is the service of one of the gateway's own tools. If that only
	// forwards calls, it is they that take the chain.
	own      service.Service
	forwards bool
	// via is the tool or prompt for whose sake a toolset holds this resource, or nil.
	via *Entry

	portable bool // MCP clients get its input schema in the portable form
	convert  sync.Once
	input    *modelapi.Schema

	examine sync.Once
	bare    bool // its output schema allows a value that is no object
	params  []mcp.Param

	shape   sync.Once
	session form
	// stateless is nil if both eras see the same.
	stateless *form
}

// A form is a definition as clients see it. It is worked out once, for all views.
type form struct {
	def  rawjson.Object
	size int
	sum  uint64
}

func newForm(def rawjson.Object) form {
	sum, table := uint64(0), crc64.MakeTable(crc64.ISO)
	for _, m := range def {
		sum = crc64.Update(crc64.Update(sum, table, []byte(m.Name)), table, m.Value)
	}
	return form{def, def.Size(), sum}
}

func (e *Entry) form(stateless bool) *form {
	e.shape.Do(func() {
		e.session = newForm(e.define(false))
		if e.differsByEra() {
			e.stateless = new(newForm(e.define(true)))
		}
	})
	if stateless && e.stateless != nil {
		return e.stateless
	}
	return &e.session
}

// kind tells a tool from a prompt.
func (e *Entry) kind() Kind {
	if e.Tool != nil {
		return Tools
	}
	return Prompts
}

func (e *Entry) differsByEra() bool { return e.relayed && e.examined().bare }

func (e *Entry) examined() *Entry {
	e.examine.Do(func() {
		e.bare = isBare(e.def)
		input := e.InputSchema()
		if e.params, _ = mcp.Params(input); e.params != nil && e.portable { // clients drop a tool whose headers are invalid
			e.params, _ = mcp.Params(e.converted().JSON())
		}
	})
	return e
}

// Params are the arguments that stateless HTTP clients repeat in headers.
func (e *Entry) Params() []mcp.Param { return e.examined().params }

// Def is the definition that an MCP client of the given era sees.
func (e *Entry) Def(stateless bool) rawjson.Object { return e.form(stateless).def }

func (e *Entry) define(stateless bool) rawjson.Object {
	if e.Tool == nil {
		return e.def
	}
	def, asItIs := e.def, stateless && e.relayed
	if e.portable {
		def = withPortableInput(def)
	}
	if !asItIs && e.examined().bare {
		def = def.With("outputSchema", wrapSchema(def.Get("outputSchema")))
	}
	if e.standIn != nil && def.Get("outputSchema") != nil {
		def = def.With("outputSchema", widenSchema(def.Object("outputSchema"), e.standIn))
	}
	return def
}

// wrap makes a tool's result agree with [Entry.Def]: structured content that
// may be no object becomes {"result": value}.
func (e *Entry) wrap(reply *service.Reply, stateless bool) *service.Reply {
	if e.Tool == nil || reply.Result.Get("structuredContent") == nil {
		return reply
	}
	wrapped := *reply
	wrapped.Result = Shape{Relayed: e.relayed, Bare: e.examined().bare}.Wrap(reply.Result, stateless)
	return &wrapped
}

func (e *Entry) published() service.Published {
	return service.Published{Name: e.Name, Service: e.Service, OwnName: e.OwnName, Aliases: e.otherNames(), Def: e.Def(false)}
}

func (e *Entry) otherNames() []string {
	others := []string{e.OwnName, e.ShortName, cmp.Or(e.fullName, e.Name)}
	if e.Tool != nil && e.Tool.FullName != "" {
		others = append(others, e.Tool.FullName)
	}
	return others
}

// MetaStandIn is the key in _meta of a result that comes in place of a tool's own.
const MetaStandIn = "toolfab/kept"

// A Shape is what must be known of a tool to deliver its result. It can be
// stored, for a result that may outlast the tool.
type Shape struct {
	// Relayed means that an MCP server made the result.
	Relayed bool `json:"relayed,omitempty"`
	// Bare means that the output schema allows a value that is no object.
	Bare bool `json:"bare,omitempty"`
}

// ShapeOf describes one of a catalog's tools.
func ShapeOf(c *service.Catalog, t *service.Tool) Shape {
	def, _ := repairTool(t.Def) // one that cannot be repaired is never called
	return Shape{Relayed: isRelayed(c), Bare: isBare(def)}
}

func isRelayed(c *service.Catalog) bool { return c.Kind == service.MCP }

func isBare(def rawjson.Object) bool {
	schema := def.Get("outputSchema")
	return rawjson.IsObject(schema) && def.Object("outputSchema").Text("type") != "object"
}

// Wrap makes structured content that may be no object {"result": value}.
func (s Shape) Wrap(result rawjson.Object, stateless bool) rawjson.Object {
	value := result.Get("structuredContent")
	switch {
	case value == nil, stateless && s.Relayed:
		return result
	case rawjson.IsObject(value) && (!s.Bare || result.Object("_meta").Get(MetaStandIn) != nil):
		return result
	case s.Relayed && rawjson.IsNull(value) && !s.Bare:
		return result.Without("structuredContent") // a session-era server's way to say none
	}
	return result.With("structuredContent", rawjson.Object{{Name: "result", Value: value}}.JSON())
}

func wrapSchema(inner json.RawMessage) json.RawMessage {
	return slices.Concat([]byte(`{"type":"object","properties":{"result":`), schema.Relocate(inner, "/properties/result"), []byte(`},"required":["result"]}`))
}

// widenSchema allows a second kind of object beside what a schema describes.
func widenSchema(own rawjson.Object, other json.RawMessage) json.RawMessage {
	var root rawjson.Object
	for _, m := range own {
		if m.Name == "$schema" || m.Name == "$id" || (m.Name == "type" && string(m.Value) == `"object"`) {
			root = append(root, m)
		}
	}
	return root.With("anyOf", rawjson.Array(schema.Relocate(own.Without("$schema", "$id").JSON(), "/anyOf/0"), other)).JSON()
}
