// Package confedit changes single members of a JSON, YAML or TOML file that a
// person wrote. All other bytes stay as they are: comments, order, line endings
// and encoding. Each change is parsed again, and refused unless the file then
// means what was intended. Errors quote no value.
package confedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// A Format is the syntax of a file.
type Format int

// The formats. JSON may have comments and trailing commas.
const (
	JSON Format = iota
	YAML
	TOML
)

// FormatOf goes by a file's extension.
func FormatOf(path string) Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml":
		return YAML
	case ".toml":
		return TOML
	}
	return JSON
}

// A syntax proposes changes to valid text, which need not be right: the
// [Document] checks them. The lines of what it inserts end in \n.
type syntax interface {
	// meaning is the text as a JSON value.
	meaning(text string) (json.RawMessage, error)
	// insert adds a member that is absent, to an object that is present or null.
	// The member's source, if not empty, is used in place of its value if it fits.
	insert(text string, path []string, value json.RawMessage, source string) []splice
	remove(text string, path []string) []splice
	// source is a member as it is written, or "".
	source(text string, path []string) string
}

// A splice replaces a range of bytes.
type splice struct {
	from, to int
	text     string
}

// A Document is a file's content. A path is the names that lead to a member.
type Document struct {
	syntax syntax
	text   string
	value  json.RawMessage

	utf16 encoding.Encoding // or nil
	mark  string            // the byte order mark of UTF-8
	// onlyCR means that lines end in \r alone, for which text has \n.
	onlyCR bool
}

// Parse reads a file's content, which must be an object or hold nothing.
func Parse(format Format, data []byte) (*Document, error) {
	if _, err := textfile.Decode(data); err != nil {
		return nil, err
	}
	d := &Document{syntax: [...]syntax{jsonSyntax{}, yamlSyntax{}, tomlSyntax{}}[format], utf16: textfile.UTF16(data), text: string(data)}
	if d.utf16 != nil {
		d.text, _ = d.utf16.NewDecoder().String(d.text) // Decode has done the same
	}
	text := strings.TrimLeft(d.text, "\uFEFF")
	d.mark, d.text = d.text[:len(d.text)-len(text)], text
	if d.onlyCR = strings.Contains(text, "\r") && !strings.Contains(text, "\n"); d.onlyCR {
		d.text = strings.ReplaceAll(text, "\r", "\n")
	}
	if !bytes.Equal(d.Bytes(), data) {
		return nil, errors.New("it is not valid UTF-16: save the file as UTF-8")
	}
	if format == YAML && rawjson.IsObject([]byte(strings.TrimSpace(text))) && json.Valid([]byte(text)) {
		d.syntax = jsonSyntax{} // so that it stays JSON
	}
	var err error
	if d.value, err = d.syntax.meaning(d.text); err != nil {
		return nil, err
	}
	if !rawjson.IsNull(d.value) && !rawjson.IsObject(d.value) {
		return nil, errors.New("the file must hold keys and values")
	}
	return d, nil
}

// Bytes is the content, encoded as it came.
func (d *Document) Bytes() []byte {
	text := d.mark + d.text
	if d.onlyCR {
		text = strings.ReplaceAll(text, "\n", "\r")
	}
	if d.utf16 != nil {
		text, _ = d.utf16.NewEncoder().String(text) // it replaces what it cannot encode
	}
	return []byte(text)
}

// Get returns a member as JSON, or nil if it is absent.
func (d *Document) Get(path ...string) json.RawMessage {
	value := d.value
	for _, name := range path {
		value = members(value).Get(name)
	}
	return value
}

// members reads an object in which the later of two members with one name
// counts, as it does in editors. Anything else has no members.
func members(value json.RawMessage) (object rawjson.Object) {
	object, err := rawjson.Parse(value)
	if err == nil || !rawjson.IsObject(value) {
		return object
	}
	object = nil
	dec := jsontext.NewDecoder(bytes.NewReader(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, err := dec.ReadToken(); err == nil && dec.PeekKind() == '"'; {
		quoted, _ := dec.ReadValue()
		name, _ := rawjson.Unquote(quoted)
		var member jsontext.Value
		member, err = dec.ReadValue()
		object = object.With(name, json.RawMessage(member.Clone()))
	}
	return object
}

// Set gives a member a value, as the last of its object, and makes the objects
// on the way to it. After an error the document is as it was.
func (d *Document) Set(path []string, value json.RawMessage) error { return d.put(path, value, "") }

// Copy is [Document.Set] with the member that another document has at the path,
// written as it is there if that fits.
func (d *Document) Copy(from *Document, path []string) error {
	if d.syntax == from.syntax && d.put(path, from.Get(path...), strings.ReplaceAll(from.syntax.source(from.text, path), "\r\n", "\n")) == nil {
		return nil
	}
	return d.Set(path, from.Get(path...))
}

func (d *Document) put(path []string, value json.RawMessage, source string) error {
	next := *d
	if err := next.Delete(path); err != nil {
		return err
	}
	for _, isTOML := d.syntax.(tomlSyntax); !isTOML && len(path) > 1 && next.Get(path[:len(path)-1]...) == nil; {
		last := len(path) - 1
		path, value, source = path[:last], rawjson.Object{{Name: path[last], Value: value}}.JSON(), ""
	}
	for i := range path {
		if parent := next.Get(path[:i]...); !rawjson.IsNull(parent) && !rawjson.IsObject(parent) {
			return fmt.Errorf("%s must hold keys and values", strings.Join(path[:i], "."))
		}
	}
	if err := next.apply(next.syntax.insert(next.text, path, value, source), path, value); err != nil {
		return err
	}
	*d = next
	return nil
}

// Delete removes a member, if it is there. Comments above it stay.
func (d *Document) Delete(path []string) error {
	if d.Get(path...) == nil {
		return nil
	}
	return d.apply(d.syntax.remove(d.text, path), path, nil)
}

// apply makes splices, which are in order, if all that they change is the value at a path.
func (d *Document) apply(splices []splice, path []string, value json.RawMessage) error {
	refusal := fmt.Errorf("cannot change %s safely, the way that this file is written: change it by hand", strings.Join(path, "."))
	crlf := 2*strings.Count(d.text, "\r\n") > strings.Count(d.text, "\n")
	var out strings.Builder
	done := 0
	for _, s := range splices {
		if s.from < done || s.to < s.from || s.to > len(d.text) {
			return refusal
		}
		if crlf {
			s.text = strings.ReplaceAll(s.text, "\n", "\r\n")
		}
		out.WriteString(d.text[done:s.from] + s.text)
		done = s.to
	}
	text := out.String() + d.text[done:]
	got, err := d.syntax.meaning(text)
	if err != nil {
		return refusal
	}
	next := Document{value: got}
	if !Equal(next.Get(path...), value) || !Equal(without(got, path), without(d.value, path)) {
		return refusal
	}
	d.text, d.value = text, got
	return nil
}

// without drops a member, and the objects on the way to it that are then
// empty, which YAML reads as null and TOML as absent.
func without(value json.RawMessage, path []string) json.RawMessage {
	if len(path) == 0 {
		return nil
	}
	object := members(value)
	if rest := without(object.Get(path[0]), path[1:]); rest != nil {
		return object.With(path[0], rest).JSON()
	}
	if object = object.Without(path[0]); len(object) > 0 {
		return object.JSON()
	}
	return nil
}

// Equal compares two values of [Document.Get], whatever their spacing and the
// order of their members.
func Equal(a, b json.RawMessage) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	lenient := []jsontext.Options{
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.CanonicalizeRawInts(false),
	}
	x, y := jsontext.Value(a).Clone(), jsontext.Value(b).Clone()
	return x.Canonicalize(lenient...) == nil && y.Canonicalize(lenient...) == nil && slices.Equal(x, y)
}
