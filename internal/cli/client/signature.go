package client

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// signature writes a tool as a Python function, as FastMCP does.
func signature(tool *service.Tool) string {
	var params []string
	for _, p := range schema.NewOutline(tool.InputSchema()).Params() {
		param := p.Name + ": " + paramType(p.Outline)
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
	return text + mark(tool)
}

// mark is for a tool that says it is destructive. MCP assumes that of one that
// says nothing too, but most say nothing, and a mark on all would be no warning.
func mark(tool *service.Tool) string {
	if tool.Def.Object("annotations").True("destructiveHint") {
		return "  [destructive]"
	}
	return ""
}

// paramType is pythonType with the values of a short enum, or of a list of one.
func paramType(s schema.Outline) string {
	const longest = 100
	text := literal(s)
	if text != "" && slices.Contains(s.Types(), "null") && !slices.ContainsFunc(s.Enum(), func(v json.RawMessage) bool { return rawjson.IsNull(v) }) {
		text += " | None"
	}
	if items := literal(s.Items()); text == "" && items != "" {
		text = strings.Replace(pythonType(s), "list", "list["+items+"]", 1)
	}
	if text == "" || len(text) > longest {
		return pythonType(s)
	}
	return text
}

func literal(s schema.Outline) string {
	var values []string
	for _, value := range s.Enum() {
		values = append(values, pythonValue(value, 0))
	}
	if values == nil {
		return ""
	}
	return "Literal[" + strings.Join(values, ", ") + "]"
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
