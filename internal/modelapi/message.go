package modelapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Call is a model's request to run a tool.
type Call struct {
	Name string
	// Args is what the model wrote, which need not even be JSON.
	Args   json.RawMessage
	answer func(result) rawjson.Object
}

// Read reads one tool call in the API's shape.
func (f Format) Read(message json.RawMessage) (Call, error) {
	members, err := rawjson.Parse(message)
	if err != nil {
		return Call{}, fmt.Errorf("reading a tool call in the %s format: %w", f.name, err)
	}
	call := f.read(members)
	if call.Name == "" {
		return Call{}, fmt.Errorf("this is not a tool call in the %s format: pass the call alone, not the message that holds it or the text beside it", f.name)
	}
	return call, nil
}

// Answer writes the message that carries a tool's reply back to the model.
func (c Call) Answer(reply *service.Reply) json.RawMessage { return c.answer(result{reply}).JSON() }

// Text is a reply for an API that takes only text and has no error flag.
func Text(reply *service.Reply) string { return result{reply}.flagged() }

// A definition is what every API wants to know of a tool.
type definition struct {
	name, description  string
	schema             json.RawMessage
	strictMode, strict bool
}

// fields writes a definition with its schema under a key. No API needs a
// description, and Bedrock refuses an empty one.
func (d definition) fields(schemaKey string) rawjson.Object {
	return object(text("name", d.name), optional("description", d.description), raw(schemaKey, d.schema))
}

// A part is a piece of a result: text, or a base64 image.
type part struct{ text, data, mimeType string }

type result struct{ *service.Reply }

// parts returns at least one part. With images false, or for content that not
// every API takes, a line of text says what was left out.
func (r result) parts(images bool) (parts []part) {
	blocks, _ := rawjson.Elements(r.Result.Get("content"))
	for _, content := range blocks {
		if p := readPart(content, images); p.data != "" || strings.TrimSpace(p.text) != "" {
			parts = append(parts, p)
		}
	}
	if value := r.Result.Get("structuredContent"); value != nil && strings.TrimSpace(r.Text()) == "" {
		parts = append(parts, part{text: string(value)})
	}
	if parts == nil {
		return []part{{text: "(no output)"}} // some APIs refuse blank text
	}
	return parts
}

func readPart(content json.RawMessage, images bool) part {
	block, _ := rawjson.Parse(content)
	kind, mimeType, resource := block.Text("type"), block.Text("mimeType"), block.Object("resource")
	switch {
	case kind == "text":
		return part{text: block.Text("text")}
	case kind == "image" && images && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mimeType):
		return part{data: block.Text("data"), mimeType: mimeType}
	case kind == "resource_link":
		return part{text: fmt.Sprintf("[%s](%s)", block.Text("name"), block.Text("uri"))}
	case resource.Get("text") != nil:
		return part{text: resource.Text("text")}
	}
	return part{text: fmt.Sprintf("[%s (%s) left out: it cannot be shown here]", kind, cmp.Or(mimeType, resource.Text("uri")))}
}

// images returns the parts that are images, and prose the text beside them.
func (r result) images() []part {
	return slices.DeleteFunc(r.parts(true), func(p part) bool { return p.data == "" })
}

func (r result) prose(images bool) string {
	var texts []string
	for _, p := range r.parts(images) {
		if p.data == "" {
			texts = append(texts, p.text)
		}
	}
	return strings.Join(texts, "\n")
}

func (r result) flagged() string {
	if r.Failed() {
		return "Error: " + r.prose(false)
	}
	return r.prose(false)
}

func (r result) status() string {
	if r.Failed() {
		return "error"
	}
	return "success"
}

// blocks writes each part in an API's shape.
func blocks(parts []part, write func(part) rawjson.Object) json.RawMessage {
	written := make([]json.RawMessage, len(parts))
	for i, p := range parts {
		written[i] = write(p).JSON()
	}
	return rawjson.Array(written...)
}

// arguments reads JSON that came as a value, or within a string.
func arguments(value json.RawMessage) json.RawMessage {
	if inner, ok := rawjson.Unquote(value); ok {
		return json.RawMessage(inner)
	}
	return value
}

// unwrap returns the object under a key, or the message if it came bare.
func unwrap(message rawjson.Object, key string) rawjson.Object {
	if inner := message.Object(key); inner != nil {
		return inner
	}
	return message
}

// object leaves out the members that have no value.
func object(members ...rawjson.Member) rawjson.Object {
	return slices.DeleteFunc(members, func(m rawjson.Member) bool { return m.Value == nil })
}

func raw(name string, value json.RawMessage) rawjson.Member {
	return rawjson.Member{Name: name, Value: value}
}

func text(name, value string) rawjson.Member { return raw(name, rawjson.Quote(value)) }

func optional(name, value string) rawjson.Member {
	if value == "" {
		return rawjson.Member{}
	}
	return text(name, value)
}

func nested(name string, members ...rawjson.Member) rawjson.Member {
	return raw(name, object(members...).JSON())
}
