package client

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// split reads an object from a server. Anything else reads as an empty one.
func split(raw json.RawMessage) rawjson.Object {
	object, _ := rawjson.Parse(raw)
	return object
}

// splitEach reads a list of objects from a server.
func splitEach(raw json.RawMessage) []rawjson.Object {
	elements, _ := rawjson.Elements(raw)
	objects := make([]rawjson.Object, len(elements))
	for i, element := range elements {
		objects[i] = split(element)
	}
	return objects
}

// pick returns the named members in that order, with null for those absent.
func pick(from rawjson.Object, names ...string) rawjson.Object {
	picked := make(rawjson.Object, len(names))
	for i, name := range names {
		if picked[i] = (rawjson.Member{Name: name, Value: from.Get(name)}); picked[i].Value == nil {
			picked[i].Value = json.RawMessage("null")
		}
	}
	return picked
}

func arrayOf[T any](items []T, convert func(T) rawjson.Object) json.RawMessage {
	values := make([]json.RawMessage, len(items))
	for i, item := range items {
		values[i] = convert(item).JSON()
	}
	return rawjson.Array(values...)
}

// listJSON has FastMCP's keys, and after them those that it lacks.
func (o listOptions) listJSON(l listing) json.RawMessage {
	out := rawjson.Object{}.With("tools", arrayOf(l.tools, func(t *service.Tool) rawjson.Object {
		def := pick(t.Def, "name", "description", "inputSchema")
		for _, name := range []string{"outputSchema", "title", "annotations"} {
			if value := t.Def.Get(name); !isEmpty(value) {
				def = def.With(name, value)
			}
		}
		return def
	}))
	resource := func(key string) func(service.Item) rawjson.Object {
		return func(item service.Item) rawjson.Object {
			return pick(split(item.Def), key, "name", "description", "mimeType")
		}
	}
	if o.resources {
		out = out.With("resources", arrayOf(l.resources, resource("uri")))
	}
	if len(l.templates) > 0 {
		out = out.With("resourceTemplates", arrayOf(l.templates, resource("uriTemplate")))
	}
	if o.prompts {
		out = out.With("prompts", arrayOf(l.prompts, func(item service.Item) rawjson.Object {
			return pick(split(item.Def), "name", "description").With("arguments", arrayOf(promptArguments(item),
				func(arg rawjson.Object) rawjson.Object { return pick(arg, "name", "description", "required") }))
		}))
	}
	return out.JSON()
}

func promptArguments(prompt service.Item) []rawjson.Object {
	return splitEach(split(prompt.Def).Get("arguments"))
}

func promptSignature(prompt service.Item) string {
	var names []string
	for _, arg := range promptArguments(prompt) {
		names = append(names, arg.Text("name"))
	}
	if names == nil {
		return prompt.Name
	}
	return prompt.Name + "(" + strings.Join(names, ", ") + ")"
}

func (o listOptions) print(p page, l listing) error {
	if len(l.tools) == 0 {
		p.line(0, faint, "No tools found.")
	} else {
		p.heading("Tools", len(l.tools))
	}
	for _, tool := range l.tools {
		p.line(2, cyan, signature(tool))
		p.line(4, plain, strings.TrimSpace(tool.Description()))
		if o.inputSchema {
			p.schema("Input", tool.InputSchema())
		}
		if o.outputSchema {
			p.schema("Output", tool.OutputSchema())
		}
		p.blank()
	}
	resource := func(item service.Item) (string, string) {
		def := split(item.Def)
		return item.Name, strings.Trim(def.Text("name")+" — "+def.Text("description"), " —")
	}
	if o.resources {
		p.section("Resources", l.resources, resource)
	}
	if len(l.templates) > 0 {
		p.section("Resource templates", l.templates, resource)
	}
	if o.prompts {
		p.section("Prompts", l.prompts, func(item service.Item) (string, string) {
			return promptSignature(item), split(item.Def).Text("description")
		})
	}
	return p.Flush()
}

func (p page) heading(title string, count int) {
	p.line(0, bold, fmt.Sprintf("%s (%d)", title, count))
	p.blank()
}

func (p page) schema(label string, schema json.RawMessage) {
	if value := jsontext.Value(schema).Clone(); value != nil {
		_ = value.Compact(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // it stays valid either way
		p.line(4, faint, label+": "+string(value))
	}
}

func (p page) section(title string, items []service.Item, describe func(service.Item) (name, help string)) {
	p.heading(title, len(items))
	if len(items) == 0 {
		p.line(2, faint, "No "+strings.ToLower(title)+" found.")
	}
	for _, item := range items {
		name, help := describe(item)
		p.line(2, cyan, name)
		p.line(4, plain, strings.TrimSpace(help))
	}
	p.blank()
}
