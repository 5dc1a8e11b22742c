package client

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// signature writes a tool as a Python function, as FastMCP does.
func signature(tool *service.Tool) string {
	var params []string
	for _, p := range schema.NewOutline(tool.InputSchema()).Params() {
		param := p.Name + ": " + pythonType(p.Outline)
		if fallback := p.Keyword("default"); !p.Required && rawjson.IsNull(fallback) {
			param += " = ..."
		} else if !p.Required {
			param += " = " + pythonValue(fallback, 0)
		}
		params = append(params, param)
	}
	text := tool.Name + "(" + strings.Join(params, ", ") + ")"
	if output := tool.OutputSchema(); !isEmpty(output) {
		text += " -> " + pythonType(schema.NewOutline(output))
	}
	return text
}

func isEmpty(schema json.RawMessage) bool { return rawjson.IsNull(schema) || string(schema) == "{}" }

func pythonType(s schema.Outline) string {
	python := map[string]string{
		"string": "str", "integer": "int", "number": "float", "boolean": "bool",
		"array": "list", "object": "dict", "null": "None",
	}
	types := s.Types()
	for i, name := range types {
		types[i] = cmp.Or(python[name], name)
	}
	return cmp.Or(strings.Join(types, " | "), "any")
}

func pythonValue(value json.RawMessage, depth int) string {
	const maxDepth = 8
	var parts []string
	switch text := string(value); {
	case depth > maxDepth:
		return "..."
	case text == "true":
		return "True"
	case text == "false":
		return "False"
	case text == "null":
		return "None"
	case text[0] == '"':
		text, _ = rawjson.Unquote(value)
		return pythonString(text)
	case text[0] == '[':
		elements, _ := rawjson.Elements(value)
		for _, element := range elements {
			parts = append(parts, pythonValue(element, depth+1))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case text[0] == '{':
		members, _ := rawjson.Parse(value)
		for _, m := range members {
			parts = append(parts, pythonString(m.Name)+": "+pythonValue(m.Value, depth+1))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return text
	}
}

func pythonString(text string) string {
	quote := "'"
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = `"`
	}
	return quote + strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\t", `\t`, quote, `\`+quote).Replace(text) + quote
}
