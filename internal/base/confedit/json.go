package confedit

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

type jsonSyntax struct{}

// maxBrackets keeps the recursive parsers far from the end of the stack.
const maxBrackets = 20_000

var errTooComplex = errors.New("it has too many lists and objects to change safely")

func tooComplex(text string) bool {
	return strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets
}

func (jsonSyntax) meaning(text string) (json.RawMessage, error) {
	if json.Valid([]byte(text)) {
		return json.RawMessage(strings.Trim(text, blanks)), nil
	}
	if tooComplex(text) {
		return nil, errTooComplex
	}
	if strings.Contains(strings.ReplaceAll(text, "\r\n", ""), "\r") { // it ends a comment for some readers only
		return nil, errors.New("its lines end in different ways: save it with one kind of line ending")
	}
	if _, err := hujson.Parse([]byte(text + "\n0")); err == nil {
		return nil, nil // nothing but comments
	}
	value, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		where, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ") // the rest may quote a secret
		return nil, errors.New(where + ": invalid JSON")
	}
	return json.RawMessage(strings.Trim(string(value), blanks)), nil
}

// jsonAt returns the value at a path, or nil.
func jsonAt(text string, path []string) *hujson.Value {
	root, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return nil
	}
	value := &root
	for _, name := range path {
		i := jsonBraces(value).index(name)
		if i < 0 {
			return nil
		}
		value = &value.Value.(*hujson.Object).Members[i].Value
	}
	return value
}

func jsonBraces(value *hujson.Value) (b braces) {
	if value == nil {
		return b
	}
	b.open, b.close = value.StartOffset, value.EndOffset-1
	if object, ok := value.Value.(*hujson.Object); ok {
		for i, m := range object.Members {
			member := bracedMember{name: m.Name.Value.(hujson.Literal).String(), from: m.Name.StartOffset, to: m.Value.EndOffset}
			if i < len(object.Members)-1 || m.Value.AfterExtra != nil {
				member.comma = member.to + len(m.Value.AfterExtra)
			}
			b.members = append(b.members, member)
		}
	}
	return b
}

// jsonUnit is how deep the file indents a level.
func jsonUnit(text string) string {
	for line := range strings.Lines(text) {
		if indent := indentAt(line, 0); indent != "" && strings.HasPrefix(line[len(indent):], `"`) {
			return indent
		}
	}
	return "  "
}

func formatJSON(value json.RawMessage, options ...jsontext.Options) string {
	formatted := jsontext.Value(value).Clone()
	_ = formatted.Format(options...) // a failure shows when the result is parsed
	return string(formatted)
}

func (jsonSyntax) insert(text string, path []string, value json.RawMessage, source string) []splice {
	name, unit := path[len(path)-1], jsonUnit(text)
	spread := jsontext.WithIndent(unit)
	parent := jsonAt(text, path[:len(path)-1])
	if parent == nil {
		return []splice{insertLines(text, len(text), formatJSON(rawjson.Object{{Name: name, Value: value}}.JSON(), spread))}
	}
	if parent.Value.Kind() == 'n' {
		object := indented(formatJSON(rawjson.Object{{Name: name, Value: value}}.JSON(), spread), indentAt(text, parent.StartOffset))
		return []splice{{parent.StartOffset, parent.EndOffset, strings.TrimLeft(object, blanks)}}
	}
	b := jsonBraces(parent)
	written := formatJSON(value, spread)
	if b.oneLine(text) {
		written = formatJSON(value, jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true))
	}
	return b.add(text, cmp.Or(source, string(rawjson.Quote(name))+": "+written), unit)
}

func (s jsonSyntax) remove(text string, path []string) []splice {
	name := path[len(path)-1]
	b := jsonBraces(jsonAt(text, path[:len(path)-1]))
	splices := b.remove(text, name)
	// An earlier member of the same name would come into force. Each has a comma of its own.
	for i := b.index(name) - 1; i >= 0; i-- {
		if m := b.members[i]; m.name == name {
			splices = append([]splice{{m.from, m.comma + 1, ""}}, splices...)
		}
	}
	return splices
}

func (jsonSyntax) source(text string, path []string) string {
	b := jsonBraces(jsonAt(text, path[:len(path)-1]))
	i := b.index(path[len(path)-1])
	if i < 0 {
		return ""
	}
	return dedented(text[b.members[i].from:b.members[i].to], indentAt(text, b.members[i].from))
}
