package shell

import (
	"errors"
	"strings"
	"unicode"
)

// A word is a piece of a line.
type word struct {
	text  string
	start int // its offset in the line
	// plain means that it had no quotes, so that | and ? are syntax.
	plain bool
}

func (w word) is(syntax string) bool { return w.plain && w.text == syntax }

var errUnclosed = errors.New("a quote or a bracket is not closed")

// split cuts a line at spaces. A word that starts with a quote runs to the
// closing one, and one that starts with a bracket runs to the end of that JSON
// value. A backslash is an ordinary character, except that \" and \\ stand for
// " and \ between double quotes.
func split(line string) (words []word, err error) {
	for at := 0; ; {
		rest := strings.TrimLeftFunc(line[at:], unicode.IsSpace)
		if rest == "" {
			return words, err
		}
		w, length := word{start: len(line) - len(rest)}, 0
		switch rest[0] {
		case '"', '\'':
			w.text, length, err = quoted(rest)
		case '|':
			w.text, w.plain, length = "|", true, 1
		default:
			if rest[0] == '{' || rest[0] == '[' {
				length, err = bracketed(rest)
			}
			end := strings.IndexFunc(rest[length:], func(r rune) bool { return r == '|' || unicode.IsSpace(r) })
			if length += end; end < 0 {
				length = len(rest)
			}
			w.text, w.plain = rest[:length], true
		}
		words, at = append(words, w), w.start+length
	}
}

func quoted(text string) (value string, length int, err error) {
	var out []byte
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == text[0]:
			return string(out), i + 1, nil
		case text[0] == '"' && (strings.HasPrefix(text[i:], `\"`) || strings.HasPrefix(text[i:], `\\`)):
			i++
		}
		out = append(out, text[i])
	}
	return string(out), len(text), errUnclosed
}

func bracketed(text string) (length int, err error) {
	for depth := 0; length < len(text); {
		width := 1
		switch text[length] {
		case '"':
			_, width, _ = quoted(text[length:])
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if length += width; depth == 0 {
			return length, nil
		}
	}
	return length, errUnclosed
}

// quote writes a value so that split reads it back as one word.
func quote(value string) string {
	if value != "" && value != "?" && !strings.ContainsAny(value, `"'|{[`) && !strings.ContainsFunc(value, unicode.IsSpace) {
		return value
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}
