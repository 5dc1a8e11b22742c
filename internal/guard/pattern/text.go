package pattern

import (
	"iter"
	"regexp/syntax"
	"slices"
	"strings"
)

// A Text is a string made ready to meet many patterns. Most are ruled out by a
// search for a word that they need, which is far quicker than running them.
type Text struct {
	Value   string
	lower   string
	aligned bool // lower has its ASCII at the same offsets as Value
	opaque  bool // nothing can be ruled out
}

// NewText prepares a string.
func NewText(value string) Text {
	t := Text{Value: value, lower: value, aligned: true}
	for i := range len(value) {
		if c := value[i]; 'A' <= c && c <= 'Z' {
			lower := []byte(value)
			for i, c := range lower {
				if 'A' <= c && c <= 'Z' {
					lower[i] += 'a' - 'A'
				}
			}
			t.lower = string(lower)
			break
		}
	}
	// The long s and the Kelvin sign are the only others that match an ASCII letter.
	if strings.Contains(value, "\u017f") || strings.Contains(value, "\u212a") {
		t.lower, t.aligned = strings.NewReplacer("\u017f", "s", "\u212a", "k").Replace(t.lower), false
	}
	return t
}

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
func (p *Pattern) matches(t Text) iter.Seq[[]int] {
	if p.lead == "" || !t.aligned {
		return slices.Values(p.re.FindAllStringSubmatchIndex(t.Value, -1))
	}
	return func(yield func([]int) bool) {
		for from := 0; ; {
			skip := strings.Index(t.lower[from:], p.lead)
			if skip < 0 {
				return
			}
			from += skip
			groups := p.re.FindStringSubmatchIndex(t.Value[from:])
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
