package pattern

import (
	"regexp/syntax"
	"slices"
	"strings"
)

// A Text is a string made ready to meet many patterns. Most are ruled out by a
// search for a word that they need, which is far quicker than running them.
type Text struct {
	Value  string
	lower  string
	opaque bool // nothing can be ruled out
}

// NewText prepares a string.
func NewText(value string) Text {
	// The long s is the one letter that matches an ASCII one without lowering to it.
	return Text{Value: value, lower: strings.ReplaceAll(strings.ToLower(value), "ſ", "s")}
}

// Lower returns the text in lower case.
func (t Text) Lower() string { return t.lower }

// NewJSON prepares encoded JSON, so that [Pattern.MayMatch] answers for every
// string inside it.
func NewJSON(data []byte) Text {
	t := NewText(string(data))
	for rest, found := t.lower, true; found && !t.opaque; {
		if _, rest, found = strings.Cut(rest, `\u`); len(rest) >= 4 {
			code := rest[:4]
			printable := code >= "0020" && code < "007f" && !slices.Contains([]string{"0022", "0026", "0027", "003c", "003e"}, code)
			t.opaque = printable || code == "017f" || code == "212a"
		}
	}
	return t
}

// MayMatch reports false only if the pattern cannot occur in the text.
func (p *Pattern) MayMatch(t Text) bool {
	if p.needs == nil || t.opaque {
		return true
	}
	for _, word := range p.needs {
		if strings.Contains(t.lower, word) {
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
