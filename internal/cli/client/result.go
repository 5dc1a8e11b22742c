package client

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"os"
	"path"
	"path/filepath"
	"slices"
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
		out = o.withSaveFailure(out, blocks)
		if !rawjson.IsNull(structured) {
			out = out.With("structured_content", structured)
		}
		if err = o.t.PrintJSON(out.JSON()); err == nil && reply.Failed() {
			err = term.ErrSilent
		}
	case reply.Failed():
		err = errors.New(cmp.Or(strings.Join(lines, "\n"), string(structured), "the tool failed, and did not say why"))
		if id := reply.CallID(); id != "" {
			err = fmt.Errorf("%w\n(call %s)", err, id)
		}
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

// withSaveFailure makes a result a failure if --save failed. The blocks stay
// in it, after the reason, since the call may not be one to repeat.
func (o output) withSaveFailure(result rawjson.Object, blocks []rawjson.Object) rawjson.Object {
	err := o.saver.failure()
	if err == nil {
		return result
	}
	return asFailure(result, fmt.Errorf("%w; the server did answer, and what was not saved is in this result", err), blocks)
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
		content = o.saver.saveMember(content, "blob")
		contents[i] = append(pick(content, "uri", "mimeType"), content.Without("uri", "mimeType")...)
		lines = append(lines, contentText(content))
	}
	switch {
	case !o.json:
		return cmp.Or(o.print(lines), o.saver.failure())
	case o.saver.failure() == nil:
		return o.t.PrintJSON(arrayOf(contents, same))
	}
	for i, content := range contents { // a list has no place for is_error
		contents[i] = rawjson.Object{}.With("type", rawjson.Quote("resource")).With("resource", content.JSON())
	}
	return cmp.Or(o.t.PrintJSON(o.withSaveFailure(nil, contents).JSON()), o.saver.failure())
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
		out = o.withSaveFailure(out.With("messages", arrayOf(messages, same)), nil)
		return cmp.Or(o.t.PrintJSON(out.JSON()), o.saver.failure())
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

// A saver writes the binary parts of a result to files. A nil one saves nothing.
type saver struct {
	dir, stem string
	number    int
	err       error
}

// newSaver makes the folder first, so that a bad path fails before the call.
func newSaver(dir, name string) (*saver, error) {
	if dir == "" {
		return nil, nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("--save: %w", err)
	}
	stem := path.Base(name)
	return &saver{dir: dir, stem: fmt.Sprintf("%.64s", slug(strings.TrimSuffix(stem, path.Ext(stem)), "file"))}, nil
}

// slug keeps ASCII letters, digits and inner hyphens and underscores.
func slug(text, fallback string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	return cmp.Or(strings.Trim(strings.Join(words, "-"), "-_"), fallback)
}

// failure is the first file that could not be saved, whose data was left in place.
func (s *saver) failure() error {
	if s == nil || s.err == nil {
		return nil
	}
	return fmt.Errorf("--save: %w", s.err)
}

// block saves what a content block holds.
func (s *saver) block(block rawjson.Object) rawjson.Object {
	if s != nil && block.Text("type") == "resource" {
		return block.With("resource", s.saveMember(block.Object("resource"), "blob").JSON())
	}
	return s.saveMember(block, "data")
}

// saveMember saves an object's base64 member, and puts a path in its place.
func (s *saver) saveMember(object rawjson.Object, key string) rawjson.Object {
	if s == nil || object.Get(key) == nil {
		return object
	}
	var path string
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(object.Text(key), "=\r\n"))
	if err == nil {
		path, err = s.write(data, extension(object.Text("mimeType")))
	}
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return object
	}
	return object.Without(key).With("path", rawjson.Quote(path))
}

// write takes the first free number. The server has no say in the name.
func (s *saver) write(data []byte, extension string) (string, error) {
	for {
		s.number++
		path := filepath.Join(s.dir, fmt.Sprintf("%s-%d%s", s.stem, s.number, extension))
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = f.Write(data)
		return path, errors.Join(err, f.Close())
	}
}

// extension knows only types that are safe to open, and is the same on every system.
func extension(mimeType string) string {
	mimeType, _, _ = mime.ParseMediaType(mimeType)
	_, subtype, _ := strings.Cut(mimeType, "/")
	subtype = strings.TrimPrefix(subtype, "x-")
	if slices.Contains(strings.Fields("png gif webp avif bmp tiff wav ogg flac aac mp3 mp4 webm pdf zip json csv xml"), subtype) {
		return "." + subtype
	}
	return cmp.Or(map[string]string{
		"image/jpeg": ".jpg", "image/svg+xml": ".svg", "audio/mpeg": ".mp3", "text/plain": ".txt", "application/gzip": ".gz",
	}[mimeType], ".bin")
}
