package service

// This file is the inside of a tool.Tool. It lets the rest of Toolfab run
// a tool without the public package showing an internal type.

import ()

// A GoTool is a definition with the code that answers it. It never changes.
type GoTool struct {
	Spec    *Tool
	Prompts []GoPrompt
	// Run validates the arguments, and turns a panic into a tool error.
	Run Blocking
	// Guard applies the guardrails in Spec, for callers with no gateway to do
	// that. It is nil if there are none.
	Guard Middleware
	// Err says why the function cannot be a tool. Only Spec is set then.
	Err error
}

// A GoPrompt is a prompt that comes with a tool.
type GoPrompt struct {
	Item Item
	Get  Handler
}

// A GoHandle hides a Tool. A struct that embeds one gains nothing exported.
type GoHandle struct{ tool *GoTool }

// WrapGoTool wraps a tool.
func WrapGoTool(t *GoTool) GoHandle { return GoHandle{t} }

func (h GoHandle) reveal() *GoTool { return h.tool }

// UnwrapGoTool returns the tool inside a value that embeds a Handle, or nil if the
// handle is zero.
func UnwrapGoTool(h interface{ reveal() *GoTool }) *GoTool { return h.reveal() }
