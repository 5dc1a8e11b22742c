package service

import (
	"errors"
	"fmt"
	"strings"
)

// A GoTool is the inside of a tool.Tool: a definition with the code that answers
// it. It lets the rest of Toolfab run a tool without the public package showing
// an internal type. It never changes.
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

// CheckName refuses a name that some host or model API would not take.
func CheckName(name string) error {
	if name == "" || len(name) > 128 || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("the name %q must be 1 to 128 letters, digits, _ or -", name)
	}
	return nil
}

func foreign(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

// OpenGoTools returns the insides of tools, or every reason why they are not a set
// of working tools with distinct names.
func OpenGoTools[T any, P interface {
	*T
	reveal() *GoTool
}](tools []P) ([]*GoTool, error) {
	opened := make([]*GoTool, 0, len(tools))
	seen := make(map[string]bool, len(tools))
	var errs []error
	for i, outer := range tools {
		if outer == nil || outer.reveal() == nil {
			errs = append(errs, fmt.Errorf("tool %d of %d is empty: make it with tool.Func", i+1, len(tools)))
			continue
		}
		switch t := outer.reveal(); {
		case t.Err != nil:
			errs = append(errs, t.Err)
		case seen[t.Spec.Name]:
			errs = append(errs, fmt.Errorf("two tools are named %s: rename one with tool.Name", t.Spec.Name))
		default:
			opened, seen[t.Spec.Name] = append(opened, t), true
		}
	}
	return opened, errors.Join(errs...)
}
