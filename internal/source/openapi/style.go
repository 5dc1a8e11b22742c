package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A style is a way to write a value as text.
type style struct {
	kind    string // simple, label, matrix, form or deepObject
	explode bool
	// delimiter stands between items in place of a comma.
	delimiter string
	reserved  bool // allowReserved
	asJSON    bool
}

func defaultStyle(in string) string {
	if in == inPath || in == inHeader {
		return "simple"
	}
	return "form"
}

// styleOf reads the style of a parameter, or of a body's encoding entry.
func styleOf(p *node, in string, swagger bool) (style, error) {
	s := style{kind: defaultStyle(in), reserved: p.get("allowReserved").isSet() && in != inPath}
	if swagger {
		format := p.get("collectionFormat").text()
		s.explode, s.delimiter = format == "multi", map[string]string{"ssv": " ", "tsv": "\t", "pipes": "|"}[format]
		return s, nil
	}
	named := cmp.Or(p.get("style").text(), s.kind)
	s.explode = p.get("explode").isSet() || p.get("explode") == nil && (named == "form" || named == "cookie")
	s.delimiter = map[string]string{"spaceDelimited": " ", "pipeDelimited": "|"}[named]
	switch {
	case named == "simple" || named == "form" || named == "cookie" || s.delimiter != "":
	case in == inPath && (named == "label" || named == "matrix"), s.kind == "form" && named == "deepObject":
		s.kind = named
	default:
		return s, fmt.Errorf("the style %q does not exist for a %s", named, in)
	}
	return s, nil
}

// A pair is a name and a value, both ready for the wire.
type pair struct{ name, value string }

// scalar is a string as it is, nothing for null, and any other value as JSON.
func scalar(value json.RawMessage) string {
	if text, ok := rawjson.Unquote(value); ok || rawjson.IsNull(value) {
		return text
	}
	return string(compact(value))
}

func compact(value json.RawMessage) json.RawMessage {
	var out bytes.Buffer
	_ = json.Compact(&out, value) // arguments are valid JSON
	return out.Bytes()
}

// members takes a value apart, without its nulls. An array's have no names.
func members(value json.RawMessage) (all rawjson.Object) {
	if value[0] == '{' {
		all, _ = rawjson.Parse(value)
	} else if items, err := rawjson.Elements(value); err == nil {
		for _, item := range items {
			all = append(all, rawjson.Member{Value: item})
		}
	} else {
		all = rawjson.Object{{Value: value}}
	}
	return slices.DeleteFunc(all, func(m rawjson.Member) bool { return rawjson.IsNull(m.Value) })
}

// pairs writes a value in the style form, of which the others are variations.
// An exploded object brings its own names.
func (s style) pairs(name string, value json.RawMessage, escape func(string) string) (pairs []pair) {
	if s.asJSON {
		return []pair{{escape(name), escape(string(compact(value)))}}
	}
	if s.kind == "deepObject" {
		return deepPairs(name, value, escape)
	}
	var texts []string
	for _, m := range members(value) {
		switch text := escape(scalar(m.Value)); {
		case s.explode && value[0] == '{' && m.Value[0] == '[':
			pairs = append(pairs, s.pairs(m.Name, m.Value, escape)...)
		case s.explode && value[0] == '{':
			pairs = append(pairs, pair{escape(m.Name), text})
		case s.explode:
			pairs = append(pairs, pair{escape(name), text})
		case value[0] == '{':
			texts = append(texts, escape(m.Name), text)
		default:
			texts = append(texts, text)
		}
	}
	if texts != nil {
		pairs = []pair{{escape(name), strings.Join(texts, cmp.Or(escape(s.delimiter), ","))}}
	}
	return pairs
}

// deepPairs goes on below the one level that OpenAPI defines, as Rails and PHP do.
func deepPairs(name string, value json.RawMessage, escape func(string) string) (pairs []pair) {
	if value[0] != '{' && value[0] != '[' {
		return []pair{{escape(name), escape(scalar(value))}}
	}
	for i, m := range members(value) {
		if value[0] == '[' {
			m.Name = strconv.Itoa(i)
		}
		pairs = append(pairs, deepPairs(name+"["+m.Name+"]", m.Value, escape)...)
	}
	return pairs
}

// text writes a value for a path or a header.
func (s style) text(name string, value json.RawMessage, escape func(string) string) string {
	var texts []string
	for _, p := range s.pairs(name, value, escape) {
		switch {
		case s.kind == "matrix" && p.value == "":
			texts = append(texts, p.name)
		case s.kind == "matrix" || s.explode && value[0] == '{':
			texts = append(texts, p.name+"="+p.value)
		default:
			texts = append(texts, p.value)
		}
	}
	if mark := map[string]string{"label": ".", "matrix": ";"}[s.kind]; mark != "" {
		return mark + strings.Join(texts, mark)
	}
	return strings.Join(texts, ",")
}

func unescaped(text string) string { return text }

// escape percent-encodes all but the unreserved characters of RFC 3986.
func escape(text string) string { return escapeExcept(text, "") }

// escapeQuery keeps, for allowReserved, what cannot end a value or the query.
func (s style) escapeQuery(text string) string {
	if s.reserved {
		return escapeExcept(text, ":/?@!$'()*,[]%")
	}
	return escape(text)
}

// escapeExcept keeps a % only where it starts an escape.
func escapeExcept(text, allowed string) string {
	var out strings.Builder
	for i, c := range []byte(text) {
		plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~"+allowed, c) >= 0
		if plain && c == '%' {
			_, err := strconv.ParseUint(text[i+1:min(i+3, len(text))], 16, 8)
			plain = err == nil && i+3 <= len(text)
		}
		if plain {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}
