package guardrail

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// ErrSyntax means that an expression is not one that RE2 can run.
var ErrSyntax = errors.New("does not compile")

// A Pattern is a regular expression, written as for Python and run by RE2 in
// time linear in the text. It is safe for concurrent use.
type Pattern struct {
	source string
	re     *regexp.Regexp
	needs  []string // every match holds one of these, in lower case
	lead   string   // every match starts with this, in lower case
}

// compilePattern reads an expression. Its error says how to do without what RE2 lacks.
func compilePattern(source string) (*Pattern, error) {
	translated := translate(source)
	tree, err := syntax.Parse(translated, syntax.Perl)
	if err != nil {
		return nil, explain(source, err)
	}
	re, err := regexp.Compile(translated)
	if err != nil {
		return nil, explain(source, err)
	}
	return &Pattern{source: source, re: re, needs: needed(tree), lead: leading(tree)}, nil
}

// String returns the expression as it was written.
func (p *Pattern) String() string { return p.source }

// Match reports whether the pattern occurs in the text.
func (p *Pattern) Match(t scannedText) bool { return p.mayMatch(t) && p.re.Match(t.value) }

func explain(source string, err error) error {
	fault, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return err
	}
	cause := fault.Code.String()
	starts := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if strings.HasPrefix(fault.Expr, prefix) {
				return true
			}
		}
		return false
	}
	switch {
	case starts("(?=", "(?!", "(?<=", "(?<!"):
		cause = `RE2 has no lookaround: match the context in a group and put it back with \1, or use allow: true to reject what does not match`
	case starts("(?P=") || starts("(?P") && strings.Contains(source, "(?P="),
		fault.Code == syntax.ErrInvalidEscape && strings.Trim(fault.Expr, `\0123456789`) == "":
		cause = "RE2 has no backreferences: spell out each alternative"
	case fault.Code == syntax.ErrInvalidPerlOp, fault.Code == syntax.ErrInvalidEscape:
		cause = fmt.Sprintf("RE2 does not know %s: see https://pkg.go.dev/regexp/syntax", fault.Expr)
	case fault.Code == syntax.ErrMissingRepeatArgument:
		cause += `: write .* for any text, or \* for a star`
	}
	return fmt.Errorf("the pattern '%.200s' %w: %s", source, ErrSyntax, cause)
}

// The members of Python's classes, which hold more than RE2's ASCII ones.
const (
	spaces    = `\t-\r\x1c- \x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}`
	nonSpaces = `\x00-\x08\x0e-\x1b!-\x{84}\x{86}-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}` +
		`\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}`
	words = `\pL\pN_`
)

// translate respells what Python and RE2 would read differently.
func translate(source string) string {
	var out strings.Builder
	classStart := -1 // where the members of the open class begin
	for i := 0; i < len(source); {
		rest, text, size := source[i:], source[i:i+1], 1
		switch {
		case strings.HasPrefix(rest, `\Q`):
			quoted, _, _ := strings.Cut(rest, `\E`)
			size = min(len(quoted)+2, len(rest))
			text = rest[:size]
		case rest[0] == '\\' && len(rest) > 1:
			text, size = translateEscape(rest, classStart >= 0)
		case classStart >= 0 && strings.HasPrefix(rest, "[:") && strings.Contains(rest, ":]"):
			size = strings.Index(rest, ":]") + 2
			text = rest[:size]
		case classStart >= 0:
			if rest[0] == ']' && i > classStart {
				classStart = -1
			}
		case strings.HasPrefix(rest, `[\s\S]`) || strings.HasPrefix(rest, `[\S\s]`):
			text, size = "(?s:.)", 6
		case strings.HasPrefix(rest, "[^"):
			classStart = i + 2
		case rest[0] == '[':
			classStart = i + 1
		case strings.HasPrefix(rest, "{,") && strings.HasPrefix(strings.TrimLeft(rest[2:], "0123456789"), "}"):
			text = "{0"
		}
		out.WriteString(text)
		i += size
	}
	return out.String()
}

func translateEscape(rest string, inClass bool) (text string, size int) {
	class := func(members string) (string, int) {
		if inClass {
			// The last member is a class, so that a - after it makes no range.
			return members + `\P{Any}`, 2
		}
		return "(?-i:[" + members + "])", 2 // folding the case of a wide class takes milliseconds
	}
	switch c := rest[1]; {
	case c == 's':
		return class(spaces)
	case c == 'S':
		return class(nonSpaces)
	case c == 'w':
		return class(words)
	case c == 'W' && !inClass:
		return class("^" + words)
	case c == 'd':
		return `\p{Nd}`, 2
	case c == 'D':
		return `\P{Nd}`, 2
	case c == 'Z':
		return `\z`, 2
	case c == 'u' && len(rest) >= 6:
		return `\x{` + rest[2:6] + `}`, 6
	}
	return rest[:2], 2
}

// mayMatch reports false only if the pattern cannot occur in the text.
func (p *Pattern) mayMatch(t scannedText) bool {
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

// matches yields the groups of each match. Where it can, it jumps from one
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

// A scannedText is text prepared for matching many patterns. Most are ruled out by a
// search for a word that they need, which is far quicker than running them.
type scannedText struct {
	value, lower []byte
	aligned      bool // lower has its ASCII at the same offsets as value
	opaque       bool // nothing can be ruled out
}

// These are the only other characters that match an ASCII letter in any case.
const longS, kelvin = '\u017f', '\u212a'

// newScannedText prepares a string.
func newScannedText(value string) scannedText {
	both := append(make([]byte, 0, 2*len(value)), value...)
	t := scannedText{lower: both[len(both):]}
	t.Reset(both)
	return t
}

// Reset prepares a value in the memory of the last one. The value must not
// change while the text is in use.
func (t *scannedText) Reset(value []byte) {
	lower := append(reuse(t.lower, len(value)), value...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	*t = scannedText{value: value, lower: lower, aligned: true}
	for _, pair := range [][2]string{{string(longS), "s"}, {string(kelvin), "k"}} {
		if bytes.Contains(t.lower, []byte(pair[0])) {
			t.lower, t.aligned = bytes.ReplaceAll(t.lower, []byte(pair[0]), []byte(pair[1])), false
		}
	}
}

// resetJSON is Reset for encoded JSON, so that [Pattern.mayMatch] answers for
// every string inside it.
func (t *scannedText) resetJSON(data []byte) {
	t.Reset(data)
	t.opaque = escapesLetters(data)
}

// escapesLetters reports whether JSON spells as \uXXXX a character that a
// needed word could have, so that a search of its bytes would miss the word.
func escapesLetters(data []byte) bool {
	for rest, found := data, true; found; {
		if _, rest, found = bytes.Cut(rest, []byte(`\u`)); len(rest) >= 4 {
			code := strings.ToLower(string(rest[:4]))
			printable := code >= "0020" && code < "007f" && !slices.Contains([]string{"0022", "0026", "0027", "003c", "003e"}, code)
			if printable || code == "017f" || code == "212a" {
				return true
			}
		}
	}
	return false
}

// reuse empties a buffer, or replaces it if it cannot hold so many bytes. A new
// one has some to spare, as the next rule's text may be a little longer.
func reuse(buffer []byte, size int) []byte {
	if cap(buffer) < size {
		return make([]byte, 0, size+size/16)
	}
	return buffer[:0]
}
