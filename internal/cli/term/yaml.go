package term

import (
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// This file lays out JSON for people, keeping its order and its digits.
// What it returns may still hold control characters: print it through term.Escape.

// YAML writes valid JSON as a YAML document.
func YAML(value json.RawMessage) (string, error) {
	text, err := yaml.Dump(toNode(value), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	return string(text), err
}

func toNode(value json.RawMessage) *yaml.Node {
	if text, ok := rawjson.Unquote(value); ok {
		return textNode(text)
	}
	if members, err := rawjson.Parse(value); err == nil {
		n := &yaml.Node{Kind: yaml.MappingNode}
		for _, m := range members {
			n.Content = append(n.Content, textNode(m.Name), toNode(m.Value))
		}
		return n
	}
	if elements, err := rawjson.Elements(value); err == nil {
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, element := range elements {
			n.Content = append(n.Content, toNode(element))
		}
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(value)}
}

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.ToValidUTF8(text, "\uFFFD")}
	switch strings.ToLower(text) {
	case "y", "n", "yes", "no", "on", "off": // booleans to a reader of YAML 1.1
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// Outline is like YAML, but quotes nothing, so that a device's output reads as
// it was printed whatever it holds.
func Outline(value json.RawMessage) string {
	var out strings.Builder
	for _, line := range outline(value) {
		out.WriteString(line + "\n")
	}
	return out.String()
}

func outline(value json.RawMessage) (lines []string) {
	if text, ok := rawjson.Unquote(value); ok {
		return strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
	}
	members, _ := rawjson.Parse(value)
	for _, m := range members {
		if inner := outline(m.Value); len(inner) == 1 && !isNested(m.Value) {
			lines = append(lines, m.Name+": "+inner[0])
		} else {
			lines = indent(append(lines, m.Name+":"), "  ", inner)
		}
	}
	elements, _ := rawjson.Elements(value)
	for _, element := range elements {
		lines = indent(lines, "- ", outline(element))
	}
	if lines == nil {
		return []string{string(value)}
	}
	return lines
}

// isNested reports an object or an array with something in it.
func isNested(value json.RawMessage) bool {
	return len(value) > 2 && (value[0] == '{' || value[0] == '[') && strings.TrimSpace(string(value[1:len(value)-1])) != ""
}

func indent(lines []string, first string, inner []string) []string {
	for _, line := range inner {
		lines, first = append(lines, first+line), "  "
	}
	return lines
}
