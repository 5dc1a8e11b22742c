package guardrail

import (
	"bytes"
	"iter"
	"regexp/syntax"
	"slices"
	"strings"
)

// A scannedText is made ready to meet many patterns. Most are ruled out by a search
// for a word that they need, which is far quicker than running them.
type scannedText struct {
	value, lower []byte
	aligned      bool // lower has its ASCII at the same offsets as value
	opaque       bool // nothing can be ruled out
}

// newScannedText prepares a string.
func newScannedText(value string) scannedText {
	both := append(make([]byte, 0, 2*len(value)), value...)
	t := scannedText{lower: both[len(both):]}
	t.Reset(both)
	return t
}

// Reset prepares a value in the room of the last one. The value must not
// change while the text is in use.
func (t *scannedText) Reset(value []byte) {
	lower := append(Room(t.lower, len(value)), value...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	*t = scannedText{value: value, lower: lower, aligned: true}
	// The long s and the Kelvin sign are the only others that match an ASCII letter.
	for _, pair := range [][2]string{{"\u017f", "s"}, {"\u212a", "k"}} {
		if bytes.Contains(t.lower, []byte(pair[0])) {
			t.lower, t.aligned = bytes.ReplaceAll(t.lower, []byte(pair[0]), []byte(pair[1])), false
		}
	}
}

// ResetJSON is Reset for encoded JSON, so that [Pattern.MayMatch] answers for
// every string inside it.
func (t *scannedText) ResetJSON(data []byte) {
	t.Reset(data)
	for rest, found := t.lower, true; found && !t.opaque; {
		if _, rest, found = bytes.Cut(rest, []byte(`\u`)); len(rest) >= 4 {
			code := string(rest[:4])
			printable := code >= "0020" && code < "007f" && !slices.Contains([]string{"0022", "0026", "0027", "003c", "003e"}, code)
			t.opaque = printable || code == "017f" || code == "212a"
		}
	}
}

// Room empties a buffer, or replaces it if it cannot hold so many bytes. A new
// one has some to spare, as the next rule's text may be a little longer.
func Room(buffer []byte, size int) []byte {
	if cap(buffer) < size {
		return make([]byte, 0, size+size/16)
	}
	return buffer[:0]
}

// MayMatch reports false only if the pattern cannot occur in the text.
func (p *Pattern) MayMatch(t scannedText) bool {
	if p.needs == nil || t.opaque {
		return true
	}
	for _, word := range p.needs {
		if bytes.Contains(t.lower, []byte(word)) {
			return true
		}
	}
	return false
}

// needed finds words of which every match holds one, or nil.
func needed(re *syntax.Regexp) []string {
	var words []string
	switch re.Op {
	case syntax.OpLiteral:
		for _, run := range strings.FieldsFunc(string(re.Rune), mayBeEscaped) {
			words = rarer(words, []string{strings.ToLower(run)})
		}
	case syntax.OpRepeat, syntax.OpPlus, syntax.OpCapture, syntax.OpConcat:
		if re.Op == syntax.OpRepeat && re.Min == 0 {
			return nil
		}
		for _, sub := range re.Sub {
			words = rarer(words, needed(sub))
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			branch := needed(sub)
			if branch == nil {
				return nil
			}
			words = append(words, branch...)
		}
	}
	return words
}

// mayBeEscaped picks the characters that JSON encoders commonly respell.
func mayBeEscaped(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\/<>&'`, r) }

// rarer picks the set whose shortest word is longer.
func rarer(a, b []string) []string {
	shortest := func(words []string) int {
		if len(words) == 0 {
			return 0
		}
		return len(slices.MinFunc(words, func(x, y string) int { return len(x) - len(y) }))
	}
	if shortest(b) > shortest(a) {
		return b
	}
	return a
}

// leading finds the text with which every match starts, or "".
func leading(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpCapture, syntax.OpConcat, syntax.OpPlus:
		return leading(re.Sub[0])
	case syntax.OpLiteral:
		text := string(re.Rune)
		if end := strings.IndexFunc(text, func(r rune) bool { return r > '~' }); end >= 0 {
			text = text[:end]
		}
		return strings.ToLower(text)
	}
	return ""
}

// matches yields the groups of each match. Where it can, it leaps from one
// match to the next place that the lead occurs, and the engine skips the rest.
func (p *Pattern) matches(t scannedText) iter.Seq[[]int] {
	if p.lead == "" || !t.aligned {
		return slices.Values(p.re.FindAllSubmatchIndex(t.value, -1))
	}
	return func(yield func([]int) bool) {
		for from := 0; ; {
			skip := bytes.Index(t.lower[from:], []byte(p.lead))
			if skip < 0 {
				return
			}
			from += skip
			groups := p.re.FindSubmatchIndex(t.value[from:])
			for i := range groups {
				if groups[i] >= 0 {
					groups[i] += from
				}
			}
			if groups == nil || !yield(groups) {
				return
			}
			from = groups[1]
		}
	}
}
