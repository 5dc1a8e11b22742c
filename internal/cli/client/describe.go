package client

import (
	"context"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A helpFlag is call's --help. It always reads as false, or cobra would print
// the command's help and never run it.
type helpFlag bool

func (*helpFlag) String() string { return "false" }

func (*helpFlag) Type() string { return "bool" }

func (h *helpFlag) Set(text string) error {
	set, err := strconv.ParseBool(text)
	*h = helpFlag(set)
	return err
}

// describe prints what one tool or prompt takes, and calls nothing.
func (c *caller) describe(ctx context.Context, spec, name string) error {
	server, err := c.open(ctx, spec)
	if err != nil {
		return err
	}
	var tool *service.Tool
	var prompt service.Item
	if c.prompt {
		prompt, err = findPrompt(ctx, server, name)
	} else {
		tool, _, err = findTool(ctx, server, name)
	}
	server.Close()
	p := newPage(c.t.Out)
	switch {
	case err != nil:
		return err
	case c.json && c.prompt:
		return c.t.PrintJSON(prompt.Def)
	case c.json:
		return c.t.PrintJSON(tool.Def.JSON())
	case c.prompt:
		p.prompt(prompt)
	default:
		p.tool(tool)
	}
	return p.Flush()
}

func (p page) tool(tool *service.Tool) {
	p.line(0, cyan, signature(tool))
	p.line(2, plain, strings.TrimSpace(tool.Description()))
	if input := schema.NewOutline(tool.InputSchema()); len(input.Names()) > 0 {
		p.blank()
		p.line(0, bold, "Arguments")
		p.params(input, 1)
	}
}

// params describes an object's properties, and theirs in turn.
func (p page) params(object schema.Outline, depth int) {
	const maxDepth = 3 // a schema may refer to itself
	for _, param := range object.Params() {
		facts := []string{pythonType(param.Outline)}
		if items := param.Items(); len(items.Types()) > 0 {
			facts[0] = strings.Replace(facts[0], "list", "list["+pythonType(items)+"]", 1)
		}
		if param.Required {
			facts = append(facts, "required")
		}
		if fallback := param.Keyword("default"); !rawjson.IsNull(fallback) {
			facts = append(facts, "default "+string(fallback))
		}
		if takesBytes(param.Outline) || takesBytes(param.Items()) {
			facts = append(facts, "base64")
		}
		for _, keyword := range []string{"format", "pattern", "minimum", "maximum"} {
			if value := param.Keyword(keyword); value != nil {
				facts = append(facts, keyword+" "+string(value))
			}
		}
		p.line(2*depth, cyan, param.Name+": "+strings.Join(facts, ", "))
		p.line(2*depth+2, plain, strings.TrimSpace(keywordText(param.Outline, "description")))
		if choices := append(param.Choices(), param.Items().Choices()...); len(choices) > 0 {
			p.line(2*depth+2, plain, "Values: "+strings.Join(choices, ", "))
		}
		if depth < maxDepth {
			p.params(param.Outline, depth+1)
			p.params(param.Items(), depth+1)
		}
	}
}

func (p page) prompt(prompt service.Item) {
	p.line(0, cyan, promptSignature(prompt))
	p.line(2, plain, strings.TrimSpace(split(prompt.Def).Text("description")))
	for i, arg := range promptArguments(prompt) {
		if i == 0 {
			p.blank()
			p.line(0, bold, "Arguments")
		}
		facts := ": str"
		if arg.True("required") {
			facts += ", required"
		}
		p.line(2, cyan, arg.Text("name")+facts)
		p.line(4, plain, strings.TrimSpace(arg.Text("description")))
	}
}
