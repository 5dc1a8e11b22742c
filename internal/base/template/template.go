// Package template fills {name} placeholders in one pass, so that a value is
// never read as a placeholder. {{name}} stands for the text {name}, and braces
// around anything but a name are plain text.
package template

import (
	"slices"
	"strings"
)

// A Template is parsed text.
type Template []part

// A part's fields are exported so that templates can be compared as JSON.
type part struct {
	Text        string
	Placeholder bool
}

// Parse never fails: what is no placeholder is text.
func Parse(text string) Template {
	var t Template
	literal := 0
	for i := 0; i < len(text); i++ {
		name := nameAt(text[i:])
		if name == "" {
			continue
		}
		end := i + len(name) + len("{}")
		if i > literal && text[i-1] == '{' && strings.HasPrefix(text[end:], "}") {
			t, end = append(t, part{Text: text[literal:i] + name + "}"}), end+1
		} else {
			if i > literal {
				t = append(t, part{Text: text[literal:i]})
			}
			t = append(t, part{name, true})
		}
		literal, i = end, end-1
	}
	if literal < len(text) {
		t = append(t, part{Text: text[literal:]})
	}
	return t
}

// Text is a template that gives the text as it is, whatever braces it holds.
func Text(text string) Template { return Template{{Text: text}} }

// nameAt returns the name if text starts with {name}.
func nameAt(text string) string {
	if text[0] != '{' {
		return ""
	}
	n := nameLength(text[1:])
	if !strings.HasPrefix(text[1+n:], "}") {
		return ""
	}
	return text[1 : 1+n]
}

func nameLength(text string) int {
	for i, c := range []byte(text) {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c != '-' && (c < '0' || c > '9')) {
			return i
		}
	}
	return len(text)
}

// IsName reports whether a placeholder can have the name: a letter or _, and
// then also digits and -.
func IsName(name string) bool { return name != "" && nameLength(name) == len(name) }

// Names lists the placeholders in order.
func (t Template) Names() []string {
	var names []string
	for _, p := range t {
		if p.Placeholder {
			names = append(names, p.Text)
		}
	}
	return names
}

// Leading lists the placeholders that come before any text.
func (t Template) Leading() []string {
	for i, p := range t {
		if !p.Placeholder {
			return t[:i].Names()
		}
	}
	return t.Names()
}

// Fill replaces each placeholder by its value.
func (t Template) Fill(value func(name string) string) string {
	var out strings.Builder
	for _, p := range t {
		if p.Placeholder {
			out.WriteString(value(p.Text))
		} else {
			out.WriteString(p.Text)
		}
	}
	return out.String()
}

// LeavesSegment reports whether an unescaped segment could name another path. It looks
// as those servers do that decode a segment, and drop what follows a
// semicolon, before they resolve its dots.
func LeavesSegment(segment string) bool {
	steps := strings.FieldsFunc(segment, func(r rune) bool { return r == '/' || r == '\\' })
	for i := range steps {
		steps[i], _, _ = strings.Cut(steps[i], ";")
	}
	return slices.Contains(steps, "..") || !slices.ContainsFunc(steps, func(step string) bool { return step != "." })
}
