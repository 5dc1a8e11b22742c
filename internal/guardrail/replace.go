package guardrail

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Replacer is a pattern with the text that takes the place of its matches.
type Replacer struct {
	*Pattern
	template []byte // as for regexp.Expand
}

// Replacer reads a replacement in which \1, \g<name> or ${1} stands for a
// group. So does $1, unless the replacement is written with backslashes.
func (p *Pattern) Replacer(replacement string) (*Replacer, error) {
	var out strings.Builder
	bareDollar := !strings.Contains(replacement, `\`)
	for rest := replacement; rest != ""; {
		if group, size := reference(rest, bareDollar && p.re.NumSubexp() > 0); size > 0 {
			if n, err := strconv.Atoi(group); err == nil && 0 <= n && n <= p.re.NumSubexp() {
				group = strconv.Itoa(n) // Expand would take 01 for a name
			} else if p.re.SubexpIndex(group) < 0 {
				return nil, fmt.Errorf("%s names a group that the pattern '%.200s' does not have: put ( ) around the part to keep", rest[:size], p)
			}
			out.WriteString("${" + group + "}")
			rest = rest[size:]
			continue
		}
		text, size := strings.ReplaceAll(rest[:1], "$", "$$"), 1
		if rest[0] == '\\' && len(rest) > 1 {
			if i := strings.IndexByte(`nrt\`, rest[1]); i >= 0 {
				text, size = "\n\r\t\\"[i:i+1], 2
			}
		}
		out.WriteString(text)
		rest = rest[size:]
	}
	return &Replacer{p, []byte(out.String())}, nil
}

// reference reads the name of a group at the start of text.
func reference(text string, bareDollar bool) (group string, size int) {
	for _, marks := range [][2]string{{`\g<`, ">"}, {"${", "}"}} {
		if rest, ok := strings.CutPrefix(text, marks[0]); ok {
			if name, _, closed := strings.Cut(rest, marks[1]); closed {
				return name, len(marks[0]) + len(name) + 1
			}
		}
	}
	if text[0] == '\\' || text[0] == '$' && bareDollar {
		if digits := min(2, len(text[1:])-len(strings.TrimLeft(text[1:], "0123456789"))); digits > 0 {
			return text[1 : 1+digits], 1 + digits
		}
	}
	return "", 0
}

// Replace rewrites every match that is not empty, and says if there was one.
// If so, the new text has taken the place of what the buffer held.
func (r *Replacer) Replace(buffer *[]byte, t scannedText) bool {
	if !r.mayMatch(t) {
		return false
	}
	out, end := *buffer, 0
	for m := range r.matches(t) {
		if m[0] < m[1] {
			if end == 0 {
				out = reuse(out, len(t.value))
			}
			out = r.re.Expand(append(out, t.value[end:m[0]]...), r.template, t.value, m)
			end = m[1]
		}
	}
	if end > 0 {
		out = append(out, t.value[end:]...)
		*buffer = out
	}
	return end > 0
}

// replaceValue is Replace for a JSON member, given as its encoded name and
// value, whose name has a word that the pattern needs. If a match runs from
// the name into the value, it returns the text that the value becomes.
func (r *Replacer) replaceValue(encodedName scannedText, value []byte) ([]byte, bool) {
	if r.needs == nil || !r.mayMatch(encodedName) {
		return nil, false
	}
	name := encodedName.value
	for _, colon := range []string{":", ": "} {
		member := slices.Concat(name, []byte(colon), value)
		head := len(member) - len(bytes.TrimPrefix(value, []byte(`"`)))
		for _, m := range r.re.FindAllSubmatchIndex(member, -1) {
			if m[0] < len(name) && m[1] > head {
				text := r.re.Expand(slices.Clone(member[:m[0]]), r.template, member, m)
				if rest, nameIntact := bytes.CutPrefix(text, name); nameIntact {
					return bytes.Trim(rest, `: "`), true
				}
				return bytes.Trim(text[m[0]:], `"`), true
			}
		}
	}
	return nil, false
}
