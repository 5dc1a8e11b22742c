package guardrail

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// This file compiles the regular expressions of guardrails. They are
// written as for Python and run by RE2, in time linear in the text.

// ErrSyntax means that an expression is not one that RE2 can run.
var ErrSyntax = errors.New("does not compile")

// A Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	source string
	re     *regexp.Regexp
	needs  []string // every match holds one of these, in lower case
	lead   string   // every match starts with this, in lower case
}

// CompilePattern reads an expression. Its error says how to do without what RE2 lacks.
func CompilePattern(source string) (*Pattern, error) {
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
func (p *Pattern) Match(t scannedText) bool { return p.MayMatch(t) && p.re.Match(t.value) }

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
