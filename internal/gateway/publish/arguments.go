package publish

import (
	"encoding/json"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
)

// InputSchema is a tool's schema after overrides and repairs, even where MCP
// clients get the portable form.
func (e *Entry) InputSchema() json.RawMessage { return e.def.Get("inputSchema") }

// converted is made on first use, as most tools never need it.
func (e *Entry) converted() *modelapi.Schema {
	e.convert.Do(func() { e.input = modelapi.Portable(e.InputSchema()) })
	return e.input
}

// withPortableInput moves to the description what the portable schema cannot say.
// It keeps nothing, since a list converts every tool.
func withPortableInput(def rawjson.Object) rawjson.Object {
	input := modelapi.Portable(def.Get("inputSchema"))
	if input.Note != "" {
		def = def.With("description", rawjson.Quote(strings.TrimSpace(def.Text("description")+"\n\n"+input.Note)))
	}
	return def.With("inputSchema", input.JSON())
}

// ownArguments turns a caller's arguments into those that the tool takes. It comes
// before the chain, so rules, approvers and the audit log all see what will run.
func (e *Entry) ownArguments(req *service.Request, depth int) (args json.RawMessage, err error) {
	args = req.Args
	if e.portable && (req.Door.MCP || req.Door.Script != nil) && len(args) > 0 {
		if args, err = e.converted().OwnNames(args); err != nil {
			return nil, err
		}
	}
	if !modelapi.MayHoldJSON(args) {
		return args, nil
	}
	return e.converted().Unpack(args, depth)
}
