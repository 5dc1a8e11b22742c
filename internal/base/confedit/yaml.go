package confedit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/yamljson"
)

type yamlSyntax struct{}

func (yamlSyntax) meaning(text string) (json.RawMessage, error) {
	const maxDepth = 200
	root, err := yamljson.Parse([]byte(text), maxDepth)
	if err != nil {
		return nil, err
	}
	return yamljson.Encode(root), nil
}

// A yamlMember is where a key and its value stand. The root has no key.
type yamlMember struct {
	key, value, parent *yaml.Node
	// limit is the start of the line of the next key that is not inside it.
	limit int
}

// offsetOf is where a node starts. The parser counts lines and characters.
func offsetOf(text string, n *yaml.Node) (at int) {
	for range n.Line - 1 {
		at = lineEnd(text, at)
	}
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(text[at:])
		at += size
	}
	return at
}

// yamlAt finds a member as it is written, so not behind an alias or a merge key.
func yamlAt(text string, path []string) (m yamlMember, found bool) {
	var doc yaml.Node
	m = yamlMember{value: &yaml.Node{}, limit: len(text)}
	if yaml.Unmarshal([]byte(text), &doc) == nil && len(doc.Content) > 0 {
		m.value = doc.Content[0]
	}
	for _, name := range path {
		if m, found = m.child(text, name); !found {
			return m, false
		}
	}
	return m, true
}

func (m yamlMember) child(text, name string) (yamlMember, bool) {
	nodes := m.value.Content
	for i := 0; m.value.Kind == yaml.MappingNode && i+1 < len(nodes); i += 2 {
		if nodes[i].Value == name {
			child := yamlMember{nodes[i], nodes[i+1], m.value, m.limit}
			if i+2 < len(nodes) {
				child.limit = lineStart(text, offsetOf(text, nodes[i+2]))
			}
			return child, true
		}
	}
	return m, false
}

// lines is the range of a block mapping's member, less the comments after it
// that are indented no deeper than its key.
func (m yamlMember) lines(text string) (from, to int) {
	from = lineStart(text, offsetOf(text, m.key))
	return from, trimLines(text, from, m.limit, func(line string) bool {
		content := strings.TrimLeft(line, " \t")
		return content == "" || line == "..." || line == "---" || content[0] == '#' && len(line)-len(content) < m.key.Column
	})
}

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

func (yamlSyntax) insert(text string, path []string, value json.RawMessage, source string) []splice {
	name := path[len(path)-1]
	m, found := yamlAt(text, path[:len(path)-1])
	lines := cmp.Or(source, yamlBlock(name, value))
	switch n := len(m.value.Content); {
	case !found:
		return nil
	case isFlow(m.value) && (n > 0 || m.parent == nil || isFlow(m.parent)):
		b, member := flowBraces(text, m.value), yamlText(name)+": "+yamlFlow(value)
		if n == 0 {
			return []splice{{b.open + 1, b.open + 1, member}}
		}
		return b.add(text, member, "  ")
	case n > 0:
		last, _ := m.child(text, m.value.Content[n-2].Value)
		from, to := last.lines(text)
		return []splice{insertLines(text, to, indented(lines, indentAt(text, from)))}
	case m.key == nil:
		return []splice{insertLines(text, len(text), lines)}
	}
	// The value is {}, a null or nothing, and gives way to a block.
	from := offsetOf(text, m.value)
	to := min(from+len(m.value.Value), len(text))
	if isFlow(m.value) {
		to = min(flowBraces(text, m.value).close+1, len(text))
	}
	if isFlow(m.parent) {
		return []splice{{from, to, " " + yamlFlow(rawjson.Object{{Name: name, Value: value}}.JSON())}}
	}
	block := insertLines(text, lineEnd(text, to), indented(lines, indentAt(text, offsetOf(text, m.key))+"  "))
	return []splice{{len(strings.TrimRight(text[:from], " ")), to, ""}, block}
}

func (yamlSyntax) remove(text string, path []string) []splice {
	m, found := yamlAt(text, path)
	if !found {
		return nil
	}
	if isFlow(m.parent) {
		return flowBraces(text, m.parent).remove(text, m.key.Value)
	}
	from, to := m.lines(text)
	return []splice{{from, to, ""}}
}

func (yamlSyntax) source(text string, path []string) string {
	m, found := yamlAt(text, path)
	if !found || isFlow(m.parent) {
		return ""
	}
	from, to := m.lines(text)
	return dedented(text[from:max(from, to)], indentAt(text, from))
}

// flowBraces takes the starts of members from the parser, which gives no ends.
func flowBraces(text string, mapping *yaml.Node) (b braces) {
	b.open = offsetOf(text, mapping)
	b.open += max(strings.IndexByte(text[b.open:], '{'), 0) // after any anchor
	next := min(b.open+1, len(text))
	for i := 0; i < len(mapping.Content); i += 2 {
		m := bracedMember{name: mapping.Content[i].Value, from: max(offsetOf(text, mapping.Content[i]), next)}
		if m.to, next = flowEnd(text, m.from); strings.HasPrefix(text[next:], ",") {
			m.comma = next
			next++
		} else if i+2 < len(mapping.Content) {
			return braces{} // it was misread, and the change will be refused
		}
		b.members = append(b.members, m)
	}
	_, b.close = flowEnd(text, next)
	return b
}

// flowEnd finds the end of a member's last token, and the comma or brace that follows.
func flowEnd(text string, from int) (end, stop int) {
	end = from
	for depth, i := 0, from; i < len(text); i++ {
		switch c := text[i]; {
		case strings.IndexByte(blanks, c) >= 0:
			continue
		case c == '#' && (i == from || strings.IndexByte(blanks+",", text[i-1]) >= 0):
			i = lineEnd(text, i) - 1
			continue
		case depth == 0 && (c == ',' || c == '}'):
			return end, i
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case (c == '"' || c == '\'') && (end == from || strings.IndexByte("{[,:", text[end-1]) >= 0):
			i = closingQuote(text, i)
		}
		end = i + 1
	}
	return end, len(text)
}

func closingQuote(text string, open int) int {
	for i := open + 1; i < len(text); i++ {
		if text[open] == '"' && text[i] == '\\' || text[open] == '\'' && strings.HasPrefix(text[i:], "''") {
			i++
		} else if text[i] == text[open] {
			return i
		}
	}
	return len(text) - 1
}

// yamlBlock writes objects in block style, and lists on one line.
func yamlBlock(name string, value json.RawMessage) string {
	object := members(value)
	if len(object) == 0 {
		return yamlText(name) + ": " + yamlFlow(value) + "\n"
	}
	var inner strings.Builder
	for _, m := range object {
		inner.WriteString(yamlBlock(m.Name, m.Value))
	}
	return yamlText(name) + ":\n" + indented(inner.String(), "  ")
}

func yamlFlow(value json.RawMessage) string { return inline(value, yamlText, ": ", yamlText) }

// yamlText leaves out the quotes of a word that every reader takes for text.
func yamlText(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_/"
	word := strings.TrimLeft(text, "-")
	if strings.IndexAny(word, letters) == 0 && strings.Trim(word, letters+"0123456789.-") == "" &&
		!slices.Contains(strings.Fields("true false null yes no on off y n"), strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}

// inline writes a value on one line, as both YAML and TOML have it.
func inline(value json.RawMessage, key func(string) string, separator string, quote func(string) string) string {
	var parts []string
	if text, ok := rawjson.Unquote(value); ok {
		return quote(text)
	} else if rawjson.IsObject(value) {
		for _, m := range members(value) {
			parts = append(parts, key(m.Name)+separator+inline(m.Value, key, separator, quote))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	} else if !strings.HasPrefix(string(value), "[") {
		return string(value)
	}
	elements, _ := rawjson.Elements(value)
	for _, element := range elements {
		parts = append(parts, inline(element, key, separator, quote))
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
