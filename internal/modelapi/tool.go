package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Tool is a tool as one API sees it. It is safe for concurrent use.
type Tool struct {
	// Name is what the model calls it.
	Name   string
	Source *service.Tool
	format Format
	input  func() input
}

type input struct {
	*Schema
	plain, strict json.RawMessage
	usage         Usage
}

func (f Format) newTool(source *service.Tool, name string) *Tool {
	return &Tool{name, source, f, sync.OnceValue(func() (in input) {
		in.Schema = NewSchema(source.InputSchema(), f.arguments)
		in.plain = in.JSON()
		if f.strict != 0 {
			in.strict, in.usage = in.Strict(f.strict)
		}
		return in
	})}
}

// Description is the tool's own, with anything that its converted schema cannot say.
func (t *Tool) Description() string {
	return strings.TrimSpace(cmp.Or(t.Source.Description(), t.Source.Def.Text("title")) + "\n\n" + t.input().Note)
}

// Schema is the portable form of the tool's input schema.
func (t *Tool) Schema() json.RawMessage { return t.input().plain }

// Restore turns the arguments of a model's call into the tool's own.
func (t *Tool) Restore(args json.RawMessage) (json.RawMessage, error) {
	args = bytes.TrimSpace(args)
	if len(args) == 0 || string(args) == "null" {
		return rawjson.Object{}.JSON(), nil
	}
	if t.format.define == nil {
		return args, nil
	}
	if in := t.input(); in.strict != nil {
		return in.Restore(args, t.format.strict)
	}
	return t.input().Restore(args, 0)
}
