package mcp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// HTTP headers, in net/http's canonical form.
const (
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderSession = "Mcp-Session-Id"
	HeaderMethod  = "Mcp-Method"
	HeaderName    = "Mcp-Name"
)

// Subject is the value that a request's Mcp-Name header repeats, if it has one.
func Subject(m *Message) (string, bool) {
	switch m.Method {
	case "tools/call", "prompts/get":
		return m.Body.Text("name"), true
	case "resources/read":
		return m.Body.Text("uri"), true
	case GetTask, UpdateTask, CancelTask:
		return m.Body.Text("taskId"), true
	}
	return "", false
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

func encoded(value string) (string, bool) {
	inner, ok := strings.CutPrefix(value, encodedPrefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(inner, encodedSuffix)
}

func unsafeInHeader(r rune) bool { return r < ' ' || r > '~' }

// EncodeHeader makes any text safe as a header's value.
func EncodeHeader(value string) string {
	if _, lookalike := encoded(value); lookalike || strings.ContainsFunc(value, unsafeInHeader) || strings.Trim(value, " ") != value {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(value)) + encodedSuffix
	}
	return value
}

// DecodeHeader undoes [EncodeHeader]. It reports false for a malformed value.
func DecodeHeader(value string) (string, bool) {
	if inner, ok := encoded(value); ok {
		text, err := base64.StdEncoding.DecodeString(inner)
		return string(text), err == nil
	}
	return value, !strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unsafeInHeader(r) })
}

// A Param is an argument that its schema's x-mcp-header repeats in a header.
type Param struct {
	Header string
	path   []string
}

// Params finds the header arguments of an input schema. An error means that
// the tool cannot be called over HTTP.
func Params(schema json.RawMessage) ([]Param, error) {
	var params []Param
	err := findParams(schema, nil, true, 0, &params)
	return params, err
}

const (
	annotation    = "x-mcp-header"
	maxParamDepth = 32
)

func findParams(schema json.RawMessage, path []string, reachable bool, depth int, params *[]Param) error {
	if !bytes.Contains(schema, []byte(annotation)) {
		return nil
	}
	if depth > maxParamDepth {
		return fmt.Errorf("%s is nested too deeply", annotation)
	}
	elements, _ := rawjson.Elements(schema)
	for _, element := range elements {
		if err := findParams(element, path, false, depth+1, params); err != nil {
			return err
		}
	}
	keywords, _ := rawjson.Parse(schema)
	for _, keyword := range keywords {
		var err error
		switch keyword.Name {
		case "default", "const", "enum", "examples": // data, not schemas
		case annotation:
			err = addParam(keywords, path, reachable, params)
		case "properties":
			for _, p := range keywords.Object("properties") {
				if err = findParams(p.Value, append(slices.Clip(path), p.Name), reachable, depth+1, params); err != nil {
					break
				}
			}
		default:
			err = findParams(keyword.Value, path, false, depth+1, params)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func addParam(schema rawjson.Object, path []string, reachable bool, params *[]Param) error {
	name := schema.Text(annotation)
	header := http.CanonicalHeaderKey("Mcp-Param-" + name)
	notToken := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }
	switch {
	case !reachable || len(path) == 0:
		return fmt.Errorf("%s %q is not on a plain chain of properties", annotation, name)
	case name == "" || strings.ContainsFunc(name, notToken):
		return fmt.Errorf("%s %q is no valid header name", annotation, name)
	case !primitive(schema.Get("type")):
		return fmt.Errorf("%s %q is not on a string, integer or boolean", annotation, name)
	case slices.ContainsFunc(*params, func(p Param) bool { return p.Header == header }):
		return fmt.Errorf("%s %q is used twice", annotation, name)
	}
	*params = append(*params, Param{header, path})
	return nil
}

func primitive(types json.RawMessage) bool {
	list, err := rawjson.Elements(types)
	if err != nil {
		list = []json.RawMessage{types}
	}
	list = slices.DeleteFunc(list, func(raw json.RawMessage) bool { return string(raw) == `"null"` })
	return len(list) > 0 && !slices.ContainsFunc(list, func(raw json.RawMessage) bool {
		name, _ := rawjson.Unquote(raw)
		return !slices.Contains([]string{"string", "integer", "boolean"}, name)
	})
}

// Value returns the argument's text, or false if it is absent or null.
func (p Param) Value(args json.RawMessage) (string, bool) {
	value := p.find(args)
	if text, ok := rawjson.Unquote(value); ok {
		return text, true
	}
	return rawjson.PlainNumber(string(value)), !rawjson.IsNull(value)
}

// Agrees reports whether a request's headers repeat the argument faithfully.
func (p Param) Agrees(header http.Header, args json.RawMessage) bool {
	want, present := p.Value(args)
	if values := header[p.Header]; len(values) != 1 || !present {
		return len(values) == 0 && !present
	}
	got, ok := DecodeHeader(header.Get(p.Header))
	if p.find(args)[0] != '"' && json.Valid([]byte(got)) { // a proxy may read 042 as another number
		got = rawjson.PlainNumber(got)
	}
	return ok && got == want
}

func (p Param) find(value json.RawMessage) json.RawMessage {
	for _, name := range p.path {
		object, _ := rawjson.Parse(value)
		value = object.Get(name)
	}
	return value
}
