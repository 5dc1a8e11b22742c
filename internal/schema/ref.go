package schema

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Resolver finds what the references within one schema point to. It splits
// each container once, and is not for concurrent use.
type Resolver struct {
	Root     json.RawMessage
	children map[*byte]map[string]json.RawMessage // by their container's first byte
}

// Lookup returns the target of a $ref, or nil if it is missing or the reference
// is not a JSON Pointer into Root.
func (r *Resolver) Lookup(ref string) json.RawMessage {
	fragment, local := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(fragment)
	if !local || err != nil || pointer != "" && pointer[0] != '/' {
		return nil
	}
	if r.children == nil {
		r.children = map[*byte]map[string]json.RawMessage{}
	}
	value := r.Root
	for step := range jsontext.Pointer(pointer).Tokens() {
		if len(value) == 0 {
			return nil
		}
		if r.children[&value[0]] == nil {
			children := map[string]json.RawMessage{}
			for _, m := range members(value) {
				children[m.Name] = m.Value
			}
			for i, element := range elements(value) {
				children[strconv.Itoa(i)] = element
			}
			r.children[&value[0]] = children
		}
		value = r.children[&value[0]][step]
	}
	return value
}

// Relocate returns a schema whose references to its own parts hold once it
// stands at a JSON Pointer in another document.
func Relocate(schema json.RawMessage, pointer string) json.RawMessage {
	var compact bytes.Buffer
	_ = json.Compact(&compact, schema) // it was parsed already
	moved := compact.Bytes()
	for _, end := range []string{"/", `"`} {
		moved = bytes.ReplaceAll(moved, []byte(`"$ref":"#`+end), []byte(`"$ref":"#`+pointer+end))
	}
	return moved
}

// members splits an object, and returns nil for any other value. Of a repeated
// name the last counts, so that a sloppy schema hides no default from a guardrail.
func members(raw json.RawMessage) rawjson.Object {
	if !rawjson.IsObject(raw) {
		return nil
	}
	object, err := rawjson.Parse(raw)
	var byName map[string]json.RawMessage
	if err != nil && json.Unmarshal(raw, &byName) == nil {
		object, _ = rawjson.Parse(rawjson.Marshal(byName))
	}
	return object
}

// elements splits an array, and returns nil for any other value.
func elements(raw json.RawMessage) []json.RawMessage {
	if rawjson.TypeOf(raw) != "array" {
		return nil
	}
	values, _ := rawjson.Elements(raw)
	return values
}
