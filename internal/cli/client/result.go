package client

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/service"
)

// An output prints the result of a call, in FastMCP's shapes.
type output struct {
	t     term.IO
	json  bool
	saver *saver
}

func newOutput(t term.IO, asJSON bool, saveDir, name string) (output, error) {
	s, err := newSaver(saveDir, name)
	return output{t, asJSON, s}, err
}

func (o output) toolResult(reply *service.Reply) error {
	blocks := splitEach(reply.Result.Get("content"))
	var lines []string
	for i := range blocks {
		blocks[i] = o.saver.block(blocks[i])
		lines = append(lines, blockText(blocks[i]))
	}
	structured := reply.Result.Get("structuredContent")
	var err error
	switch {
	case o.json:
		out := rawjson.Object{}.With("content", arrayOf(blocks, same)).With("is_error", rawjson.Marshal(reply.Failed()))
		if !rawjson.IsNull(structured) {
			out = out.With("structured_content", structured)
		}
		if err = o.t.PrintJSON(out.JSON()); err == nil && reply.Failed() {
			err = term.ErrSilent
		}
	case reply.Failed():
		err = errors.New(cmp.Or(strings.Join(lines, "\n"), string(structured), "the tool failed, and did not say why"))
	case !rawjson.IsNull(structured):
		for i, block := range blocks {
			if block.Text("type") != "text" {
				fmt.Fprintln(o.t.Err, term.Escape(lines[i])) // stdout stays one JSON document
			}
		}
		err = o.t.PrintJSON(structured)
	default:
		err = o.print(lines)
	}
	return cmp.Or(o.saver.failure(), err)
}

func same(o rawjson.Object) rawjson.Object { return o }

func (o output) print(texts []string) error {
	p := newPage(o.t.Out)
	for _, text := range texts {
		p.line(0, plain, cmp.Or(text, "\n"))
	}
	return p.Flush()
}

func (o output) resourceResult(reply *service.Reply) error {
	contents := splitEach(reply.Result.Get("contents"))
	var lines []string
	for i, content := range contents {
		content = o.saver.keep(content, "blob")
		contents[i] = append(pick(content, "uri", "mimeType"), content.Without("uri", "mimeType")...)
		lines = append(lines, contentText(content))
	}
	if o.json {
		return cmp.Or(o.t.PrintJSON(arrayOf(contents, same)), o.saver.failure())
	}
	return cmp.Or(o.print(lines), o.saver.failure())
}

func (o output) promptResult(reply *service.Reply) error {
	messages := splitEach(reply.Result.Get("messages"))
	for i, message := range messages {
		messages[i] = pick(message, "role").With("content", o.saver.block(message.Object("content")).JSON())
	}
	if o.json {
		var out rawjson.Object
		if reply.Result.Text("description") != "" {
			out = pick(reply.Result, "description")
		}
		return cmp.Or(o.t.PrintJSON(out.With("messages", arrayOf(messages, same)).JSON()), o.saver.failure())
	}
	p := newPage(o.t.Out)
	for _, message := range messages {
		p.line(0, bold, message.Text("role")+":")
		p.line(2, plain, blockText(message.Object("content")))
		p.blank()
	}
	return cmp.Or(p.Flush(), o.saver.failure())
}

func blockText(block rawjson.Object) string {
	switch block.Text("type") {
	case "text":
		return block.Text("text")
	case "image":
		return binaryText("Image", block, "data")
	case "audio":
		return binaryText("Audio", block, "data")
	case "resource":
		return contentText(block.Object("resource"))
	case "resource_link":
		return "[Link: " + block.Text("uri") + "]"
	}
	return string(block.JSON())
}

func contentText(content rawjson.Object) string {
	if content.Get("text") != nil {
		return content.Text("text")
	}
	return binaryText("Blob", content, "blob")
}

func binaryText(kind string, block rawjson.Object, key string) string {
	mimeType := cmp.Or(block.Text("mimeType"), "application/octet-stream")
	if block.Get(key) == nil && block.Text("path") != "" {
		return fmt.Sprintf("[%s: %s, saved to %s]", kind, mimeType, block.Text("path"))
	}
	return fmt.Sprintf("[%s: %s, ~%d bytes]", kind, mimeType, len(strings.TrimRight(block.Text(key), "="))*3/4)
}
