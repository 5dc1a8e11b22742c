// Package gotool is the inside of a tool.Tool. It lets the rest of Toolfab run
// a tool without the public package showing an internal type.
package gotool

import (
	"github.com/toolfab/toolfab/internal/park"
	"github.com/toolfab/toolfab/internal/service"
)

// A Tool is a definition with the code that answers it. It never changes.
type Tool struct {
	Spec    *service.Tool
	Prompts []Prompt
	// Run validates the arguments, and turns a panic into a tool error.
	Run park.Blocking
	// Guard applies the guardrails in Spec, for callers with no gateway to do
	// that. It is nil if there are none.
	Guard service.Middleware
	// Err says why the function cannot be a tool. Only Spec is set then.
	Err error
}

// A Prompt is a prompt that comes with a tool.
type Prompt struct {
	Item service.Item
	Get  service.Handler
}

// A Handle hides a Tool. A struct that embeds one gains nothing exported.
type Handle struct{ tool *Tool }

// Hide wraps a tool.
func Hide(t *Tool) Handle { return Handle{t} }

func (h Handle) reveal() *Tool { return h.tool }

// Of returns the tool inside a value that embeds a Handle, or nil if the
// handle is zero.
func Of(h interface{ reveal() *Tool }) *Tool { return h.reveal() }
