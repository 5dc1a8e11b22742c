// Package modelapi describes MCP tools to model APIs, reads their tool calls and
// writes the results that answer them.
package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Format is one API's way to define tools, call them and return results.
type Format struct {
	name             string
	tools, arguments NameRule
	strict           Dialect
	// define is nil for MCP, whose definitions need no conversion.
	define func(d definition) rawjson.Object
	read   func(message rawjson.Object) Call
}

func formats() []Format {
	names, arguments := NameRule{Extra: "-"}, NameRule{Extra: ".-"}
	return []Format{
		{name: "mcp", read: readMCP},
		{"openai", names, arguments, 0, defineChat, readChat},
		{"openai-strict", names, arguments, OpenAIDialect, defineChat, readChat},
		{"openai-responses", names, arguments, 0, defineResponses, readResponses},
		{"openai-responses-strict", names, arguments, OpenAIDialect, defineResponses, readResponses},
		{"anthropic", names, arguments, 0, defineAnthropic, readAnthropic},
		{"anthropic-strict", names, arguments, Anthropic, defineAnthropic, readAnthropic},
		{"gemini", NameRule{Extra: "-", LetterFirst: true}, NameRule{LetterFirst: true}, 0, defineGemini, readGemini},
		{"gemini-2", NameRule{Extra: "-", LetterFirst: true}, NameRule{LetterFirst: true}, 0, defineGemini, readGemini2},
		{"bedrock", names, arguments, 0, defineBedrock, readBedrock},
		{"langchain", NameRule{Extra: "-", FoldCase: true}, arguments, 0, defineLangChain, readLangChain},
	}
}

// Names lists the formats.
func Names() (names []string) {
	for _, f := range formats() {
		names = append(names, f.name)
	}
	return names
}

// Named returns a format, or an error that lists them.
func Named(name string) (Format, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return Format{}, fmt.Errorf("unknown format %q: use one of %s", name, strings.Join(Names(), ", "))
	}
	return formats()[i], nil
}

// Export returns one definition for each tool, in order.
func (f Format) Export(tools []*service.Tool) []json.RawMessage {
	return f.Definitions(f.Convert(tools, nil))
}

// Convert prepares tools for the API. Those that are among previous keep their
// names, so that a conversation survives a change in the set.
func (f Format) Convert(tools []*service.Tool, previous []*Tool) []*Tool {
	known := make(map[*service.Tool]*Tool, len(previous))
	for _, t := range previous {
		known[t.Source] = t
	}
	var wanted, taken []string
	for _, source := range tools {
		if t := known[source]; t != nil {
			taken = append(taken, t.Name)
		} else {
			wanted = append(wanted, source.Name)
		}
	}
	if f.define != nil {
		wanted = f.tools.Assign(wanted, taken)
	}
	converted := make([]*Tool, len(tools))
	for i, source := range tools {
		if converted[i] = known[source]; converted[i] == nil {
			converted[i], wanted = f.newTool(source, wanted[0]), wanted[1:]
		}
	}
	return converted
}

// Definitions describes tools for one request. In a strict format, a tool that
// strict mode cannot express, or that comes after the request's limits are
// reached, is described as not strict.
func (f Format) Definitions(tools []*Tool) []json.RawMessage {
	definitions := make([]json.RawMessage, len(tools))
	var spent Usage
	for i, t := range tools {
		if f.define == nil {
			definitions[i] = t.Source.Def.JSON()
			continue
		}
		input := t.input()
		d := definition{name: t.Name, description: t.Description(), schema: input.plain, strictMode: f.strict != 0}
		if input.strict != nil && f.strict.Spend(&spent, input.usage) {
			d.schema, d.strict = input.strict, true
		}
		definitions[i] = f.define(d).JSON()
	}
	return definitions
}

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
