package publish

import (
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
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
	// standIn is the schema of what may come in place of its result.
	standIn json.RawMessage
	// own is the service of one of the gateway's own tools. If that only
	// forwards calls, it is they that take the chain.
	own      service.Service
	forwards bool

	examine sync.Once
	bare    bool // its output schema allows a value that is no object
	params  []mcp.Param
}

func (e *Entry) examined() *Entry {
	e.examine.Do(func() {
		e.bare = isBare(e.def)
		e.params, _ = mcp.Params(e.def.Get("inputSchema")) // clients drop a tool whose headers are invalid
	})
	return e
}

// Params are the arguments that stateless HTTP clients repeat in headers.
func (e *Entry) Params() []mcp.Param { return e.examined().params }

// Def is the definition that an MCP client of the given era sees.
func (e *Entry) Def(stateless bool) rawjson.Object {
	if e.Tool == nil {
		return e.def
	}
	def, asItIs := e.def, stateless && e.relayed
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
	return service.Published{Name: e.Name, Service: e.Service, Task: e.Task, Def: e.Def(false)}
}
