// Package tool turns Go functions into tools for AI agents.
//
// [Func] makes a [Tool] from a function, and an [App] lists the tools that it
// offers. A [Manager] collects them, describes them in the format of a model
// API and runs the model's calls. The same App, unchanged, is an MCP server or
// a worker when it is given to toolfab.Main.
package tool

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/service"
)

// An App is a named set of tools. Only what ListTools returns is exposed.
//
// An App that also has the method Instructions() string tells MCP clients how
// to use its tools together.
type App interface {
	// Name prefixes the tools in a Manager and names the service in a
	// gateway. It consists of letters, digits, _ and -.
	Name() string
	ListTools() []*Tool
}

// NewApp makes an App of tools that need no type of their own.
func NewApp(name string, tools ...*Tool) App { return &plainApp{name, slices.Clone(tools)} }

type plainApp struct {
	name  string
	tools []*Tool
}

func (a *plainApp) Name() string       { return a.name }
func (a *plainApp) ListTools() []*Tool { return slices.Clone(a.tools) }

// A Tool is a function with its name, description and schemas. Make one with
// [Func]. It never changes, and is safe for concurrent use if its function is.
type Tool struct{ handle }

type handle = service.GoHandle

func wrap(t *service.GoTool) *Tool { return &Tool{service.WrapGoTool(t)} }

func (t *Tool) spec() *service.Tool {
	if inner := service.UnwrapGoTool(t); inner != nil {
		return inner.Spec
	}
	return &service.Tool{}
}

// Name returns the tool's name, which in a [Manager] starts with its app's.
func (t *Tool) Name() string { return t.spec().Name }

// Description returns what a model reads to decide whether to use the tool.
func (t *Tool) Description() string { return t.spec().Description() }

// Tags returns the tool's tags, which in a [Manager] include its app's name.
func (t *Tool) Tags() []string { return slices.Clone(t.spec().Tags) }

// InputSchema returns the JSON Schema of the arguments.
func (t *Tool) InputSchema() json.RawMessage { return slices.Clone(t.spec().InputSchema()) }

// OutputSchema returns the JSON Schema of the structured result, or nil.
func (t *Tool) OutputSchema() json.RawMessage { return slices.Clone(t.spec().OutputSchema()) }
