package publish

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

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
