package schema

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

const (
	// A type is written with less and less depth, until it fits maxTypeSize.
	maxTypeDepth, maxTypeSize = 5, 2000
	// maxTypeSteps bounds the work on a schema whose references multiply.
	maxTypeSteps = 5000
	maxSentence  = 200
)

// TypeScript writes a schema as a compact type, for a model to read. It leaves
// out constraints, and what is nested too deep. With comments, the outermost
// properties have their first sentences and their defaults.
func TypeScript(schema json.RawMessage, comments bool) (text string) {
	refs := &Resolver{Root: schema}
	for depth := maxTypeDepth; depth > 0; depth-- {
		w := typeWriter{refs: refs, depth: depth, comments: comments}
		if text = w.write(schema, 0); len(text) <= maxTypeSize && w.steps <= maxTypeSteps {
			break
		}
	}
	return text
}

// FirstSentence is the start of a description, on one line.
func FirstSentence(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n\n")
	text = strings.Join(strings.Fields(text), " ")
	if end := strings.Index(text, ". "); end >= 0 {
		text = text[:end+1]
	}
	if len(text) > maxSentence {
		return strings.ToValidUTF8(text[:maxSentence], "") + "…"
	}
	return text
}

type typeWriter struct {
	refs         *Resolver
	depth, steps int
	comments     bool
	// within has the references that are being written.
	within []string
}

func (w *typeWriter) write(schema json.RawMessage, level int) string {
	s := members(schema)
	w.steps++
	switch ref := s.Text("$ref"); {
	case w.steps > maxTypeSteps || slices.Contains(w.within, ref):
		return "unknown"
	case ref != "":
		w.within = append(w.within, ref)
		defer func() { w.within = w.within[:len(w.within)-1] }()
		return w.write(w.refs.Lookup(ref), level)
	case s.Get("const") != nil:
		return string(s.Get("const"))
	case len(elements(s.Get("enum"))) > 0:
		return joined(elements(s.Get("enum")), " | ", func(value json.RawMessage) string { return string(value) })
	}
	part := func(schema json.RawMessage) string { return w.write(schema, level) }
	parts := []string{w.typed(s, level), joined(append(elements(s.Get("anyOf")), elements(s.Get("oneOf"))...), " | ", part)}
	for _, schema := range elements(s.Get("allOf")) {
		parts = append(parts, part(schema))
	}
	switch parts = slices.DeleteFunc(parts, func(p string) bool { return p == "" || p == "unknown" }); len(parts) {
	case 0:
		return "unknown"
	case 1:
		return parts[0]
	}
	return joined(parts, " & ", grouped)
}

// typed is what the keyword type says, or "".
func (w *typeWriter) typed(s rawjson.Object, level int) string {
	types := texts(s.Get("type"))
	if types == nil && s.Get("properties") != nil {
		types = []string{"object"}
	}
	if s.True("nullable") && types != nil {
		types = append(types, "null")
	}
	return joined(types, " | ", func(name string) string {
		switch name {
		case "integer":
			return "number"
		case "array":
			return grouped(w.write(s.Get("items"), level)) + "[]"
		case "object":
			return w.object(s, level)
		}
		return name
	})
}

func (w *typeWriter) object(s rawjson.Object, level int) string {
	properties, values := members(s.Get("properties")), s.Get("additionalProperties")
	switch {
	case level >= w.depth:
		return "object"
	case len(properties) == 0 && rawjson.IsObject(values):
		return "Record<string, " + w.write(values, level+1) + ">"
	case len(properties) == 0 && string(values) != "false":
		return "object"
	}
	required := map[string]bool{}
	for _, name := range texts(s.Get("required")) {
		required[name] = true
	}
	fields := make([]string, len(properties))
	for i, p := range properties {
		name := p.Name
		if !isIdentifier(name) {
			name = string(rawjson.Quote(name))
		}
		if !required[p.Name] {
			name += "?"
		}
		if fields[i] = name + ": " + w.write(p.Value, level+1); w.comments && level == 0 {
			fields[i] += comment(members(p.Value))
		}
	}
	return "{" + strings.Join(fields, "; ") + "}"
}

func comment(s rawjson.Object) string {
	text := FirstSentence(s.Text("description"))
	if value := s.Get("default"); !rawjson.IsNull(value) && len(value) <= maxSentence {
		text = strings.TrimSpace(text + " Default " + string(value))
	}
	if text == "" {
		return ""
	}
	return " /* " + strings.ReplaceAll(text, "*/", "* /") + " */"
}

func isIdentifier(name string) bool {
	for i, r := range name {
		if r != '_' && r != '$' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}

// joined writes each item, and leaves out repeats.
func joined[T any](items []T, between string, write func(T) string) string {
	var written []string
	seen := map[string]bool{}
	for _, item := range items {
		if text := write(item); !seen[text] {
			seen[text], written = true, append(written, text)
		}
	}
	return strings.Join(written, between)
}

// grouped puts what may be a union or an intersection in parentheses.
func grouped(text string) string {
	if strings.Contains(text, " | ") || strings.Contains(text, " & ") {
		return "(" + text + ")"
	}
	return text
}
