package rawjson

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Quote encodes a string. Invalid UTF-8 becomes U+FFFD.
func Quote(s string) json.RawMessage { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote appends the encoded string to dst.
func AppendQuote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // its only error reports the replacement
	return dst
}

// Unquote decodes a valid JSON string. It reports false for any other value.
func Unquote(value []byte) (string, bool) {
	if len(value) < 2 || value[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1]), true
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(value)), value) // likewise
	return string(text), true
}

// Array joins encoded values into an array.
func Array(values ...json.RawMessage) json.RawMessage {
	size := 2
	for _, v := range values {
		size += len(v) + 1
	}
	out := append(make([]byte, 0, size), '[')
	for i, v := range values {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, v...)
	}
	return append(out, ']')
}

// Marshal encodes a value whose type always encodes, with no HTML escapes.
// It panics for a type that does not, which is a fault in the program.
func Marshal[T any](v T) json.RawMessage {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// TypeOf names the JSON Schema type of a valid value. Every number is a "number".
func TypeOf(value []byte) string {
	switch jsontext.Value(value).Kind() {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// PointerStep returns the name that one step of a JSON Pointer stands for.
func PointerStep(step string) string {
	return strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")
}

// IsObject reports whether a valid value is an object.
func IsObject(value []byte) bool { return jsontext.Value(value).Kind() == '{' }

// IsNull reports whether a value is absent or null.
func IsNull(value []byte) bool { return len(value) == 0 || jsontext.Value(value).Kind() == 'n' }
