package confedit

import (
	"slices"
	"strings"
)

// braces is where the parts of an object stand, in JSON or in YAML's flow style.
type braces struct {
	open, close int
	members     []bracedMember
}

type bracedMember struct {
	name     string
	from, to int
	// comma is where the one after it stands, or 0.
	comma int
}

// oneLine reports whether members are to follow each other on a line.
func (b braces) oneLine(text string) bool {
	return len(b.members) > 0 && !strings.Contains(text[b.open:b.close], "\n")
}

// indent is that of a new member. A level is unit deep.
func (b braces) indent(text, unit string) string {
	if n := len(b.members); n > 0 && lineStart(text, b.members[n-1].from) > b.open {
		return indentAt(text, b.members[n-1].from)
	}
	return indentAt(text, b.open) + unit
}

// add puts a member after the last one and the comments that follow that. It
// gets a trailing comma if the last had one.
func (b braces) add(text, member, unit string) (splices []splice) {
	if n := len(b.members); n > 0 && b.members[n-1].comma == 0 {
		splices = append(splices, splice{b.members[n-1].to, b.members[n-1].to, ","})
	} else if n > 0 {
		member += ","
	}
	at := len(strings.TrimRight(text[:b.close], blanks))
	if b.oneLine(text) {
		return append(splices, splice{at, at, " " + member})
	}
	member = "\n" + indented(member, b.indent(text, unit))
	if gap := strings.IndexAny(text[at:b.close], "\r\n"); gap >= 0 {
		at += gap
	} else if len(b.members) == 0 {
		member += "\n" + indentAt(text, b.open)
	}
	return append(splices, splice{at, at, member})
}

// remove takes out the last member of a name, with one comma, and the line too
// if nothing else is on it.
func (b braces) remove(text, name string) (splices []splice) {
	i := b.index(name)
	if i < 0 {
		return nil
	}
	m := b.members[i]
	from, to := m.from, m.to
	if m.comma == 0 && i > 0 {
		comma := b.members[i-1].comma
		if strings.Trim(text[comma+1:from], " \t") == "" {
			return []splice{{comma, to, ""}}
		}
		splices = append(splices, splice{comma, comma + 1, ""})
	}
	if m.comma > 0 && strings.Trim(text[to:m.comma], blanks) != "" {
		return []splice{{from, to, ""}, {m.comma, m.comma + 1, ""}} // a comment is in between
	}
	to = max(to, m.comma+1)
	if start, end := lineStart(text, from), lineEnd(text, to); strings.Trim(text[start:from]+text[to:end], blanks) == "" {
		from, to = start, end
	} else if m.comma > 0 {
		to = len(text) - len(strings.TrimLeft(text[to:], " "))
	}
	return append(splices, splice{from, to, ""})
}

func (b braces) index(name string) int {
	for i, m := range slices.Backward(b.members) {
		if m.name == name {
			return i
		}
	}
	return -1
}
