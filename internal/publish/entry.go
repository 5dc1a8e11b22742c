package publish

import (
	"bytes"
	"encoding/json"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// An Entry is a tool, prompt, resource or template as it is published.
type Entry struct {
	// Name is the published name or URI, and Task the one that Service uses.
	Name, Service, Task string
	// Tool is nil for the other kinds.
	Tool *service.Tool

	def     rawjson.Object
	relayed bool // from an MCP server, whose own shapes pass wherever they are valid

	examine sync.Once
	bare    bool // its output schema allows a value that is no object
	params  []mcp.Param
}

func (e *Entry) examined() *Entry {
	e.examine.Do(func() {
		e.bare = e.def.Get("outputSchema") != nil && e.def.Object("outputSchema").Text("type") != "object"
		e.params, _ = mcp.Params(e.def.Get("inputSchema")) // clients drop a tool whose headers are invalid
	})
	return e
}

// Params are the arguments that stateless HTTP clients repeat in headers.
func (e *Entry) Params() []mcp.Param { return e.examined().params }

// Def is the definition that an MCP client of the given era sees.
func (e *Entry) Def(stateless bool) rawjson.Object {
	if e.Tool == nil || (stateless && e.relayed) || !e.examined().bare {
		return e.def
	}
	return e.def.With("outputSchema", wrapSchema(e.def.Get("outputSchema")))
}

// Wrap makes a tool's result agree with [Entry.Def]: structured content that
// may be no object becomes {"result": value}.
func (e *Entry) Wrap(result rawjson.Object, stateless bool) rawjson.Object {
	value := result.Get("structuredContent")
	if e.Tool == nil || value == nil || (stateless && e.relayed) || (rawjson.IsObject(value) && !e.examined().bare) {
		return result
	}
	if e.relayed && rawjson.IsNull(value) && !e.examined().bare {
		return result.Without("structuredContent") // a session-era server's way to say none
	}
	return result.With("structuredContent", rawjson.Object{{Name: "result", Value: value}}.JSON())
}

func (e *Entry) published() service.Published {
	return service.Published{Name: e.Name, Service: e.Service, Task: e.Task, Def: e.Def(false)}
}

func wrapSchema(schema json.RawMessage) json.RawMessage {
	var compact bytes.Buffer
	_ = json.Compact(&compact, schema) // it was parsed already
	inner := compact.Bytes()
	for _, end := range []string{"/", `"`} {
		inner = bytes.ReplaceAll(inner, []byte(`"$ref":"#`+end), []byte(`"$ref":"#/properties/result`+end))
	}
	return slices.Concat([]byte(`{"type":"object","properties":{"result":`), inner, []byte(`},"required":["result"]}`))
}
