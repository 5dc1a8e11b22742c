package term

import (
	"encoding/json"
	"slices"
	"strings"
	"text/tabwriter"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// These layouts preserve the order and the digits of JSON. What they return may
// hold control characters: print it through [Escape].

// maxCell is the width at which a cell is cut, in characters.
const maxCell = 80

// Table writes valid JSON as rows: one for each element of an array, or for each
// member of an object of objects. If label is set, value is an object whose
// names fill a first column of that name.
func Table(value json.RawMessage, label string) string {
	rows := rowsOf(value, label)
	var columns []string
	for _, row := range rows {
		for _, m := range row {
			if !slices.Contains(columns, m.Name) {
				columns = append(columns, m.Name)
			}
		}
	}
	if len(columns) == 0 {
		return ""
	}
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	line := func(text func(column string) string) {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = fit(text(column))
		}
		_, _ = w.Write([]byte(strings.Join(cells, "\t") + "\n")) // a builder takes everything
	}
	line(strings.ToUpper)
	for _, row := range rows {
		line(func(column string) string { return cell(row.Get(column)) })
	}
	w.Flush()
	var trimmed strings.Builder
	for text := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimRight(text, " \n") + "\n")
	}
	return trimmed.String()
}

func rowsOf(value json.RawMessage, label string) (rows []rawjson.Object) {
	if elements, err := rawjson.Elements(value); err == nil {
		for _, element := range elements {
			rows = append(rows, rowOf(element))
		}
		return rows
	}
	members, _ := rawjson.Parse(value)
	if label == "" && (len(members) == 0 || slices.ContainsFunc(members, func(m rawjson.Member) bool { return !rawjson.IsObject(m.Value) })) {
		return []rawjson.Object{rowOf(value)}
	}
	for _, m := range members {
		inner, column := []rawjson.Object{rowOf(m.Value)}, "name"
		if label != "" {
			inner, column = rowsOf(m.Value, ""), label
		}
		for _, row := range inner {
			if own := row.Get(column); own != nil && row.Text(column) != m.Name {
				row = row.With("."+column, own)
			}
			rows = append(rows, append(rawjson.Object{{Name: column, Value: rawjson.Quote(m.Name)}}, row.Without(column)...))
		}
	}
	return rows
}

func rowOf(value json.RawMessage) rawjson.Object {
	if row, err := rawjson.Parse(value); err == nil {
		return row
	}
	return rawjson.Object{{Name: "value", Value: value}}
}

func cell(value json.RawMessage) string {
	if text, ok := rawjson.Unquote(value); ok || rawjson.IsNull(value) {
		return text
	}
	elements, err := rawjson.Elements(value)
	if err != nil || slices.ContainsFunc(elements, isNested) {
		return string(value)
	}
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i] = cell(element)
	}
	return strings.Join(texts, ", ")
}

func fit(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > maxCell {
		runes = append(runes[:maxCell-1], '…')
	}
	return string(runes)
}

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
