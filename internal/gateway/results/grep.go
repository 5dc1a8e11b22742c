package results

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"
)

// around is how much of a long line is shown on each side of a match's start.
const around = 120

// A match is a line, or a part of a long one, in which a pattern occurs.
type match struct {
	start, end int
}

// A matcher finds a pattern line by line.
type matcher struct {
	// onward first takes one character, so that ^ and \b are not fooled by a
	// search that goes on in the middle of a line.
	fromStart, onward *regexp.Regexp
	// prefix starts every match, and is much quicker to look for.
	prefix []byte
}

func newMatcher(pattern string) (m matcher, err error) {
	plain, err := regexp.Compile(pattern)
	if err == nil {
		prefix, _ := plain.LiteralPrefix()
		m.prefix = []byte(prefix)
		m.fromStart, err = regexp.Compile("(" + pattern + ")")
	}
	if err == nil {
		m.onward, err = regexp.Compile(".(" + pattern + ")")
	}
	if err != nil {
		return m, fmt.Errorf("grep is no regular expression of RE2: %w", err)
	}
	return m, nil
}

// next finds the first match that starts at or after a position. A search that
// goes on from its end misses none.
func (m matcher) next(ctx context.Context, t *text, from int) (match, bool) {
	newline := []byte("\n")
	for at := t.index(m.prefix, from); at < t.size && ctx.Err() == nil; at = t.index(m.prefix, t.index(newline, at)+1) {
		re, base := m.fromStart, at
		if at > 0 && !bytes.Equal(t.slice(at-1, at), newline) {
			re, base = m.onward, t.runeStart(at-1)
		}
		found := re.FindReaderSubmatchIndex(&lineReader{t, base})
		if found == nil {
			continue
		}
		start := base + found[2]
		first, end := max(from, t.runeStart(max(from, start-around))), start+2*around
		if i := bytes.Index(t.slice(start, end), newline); i >= 0 {
			end = start + i + 1
		}
		return match{first + bytes.LastIndex(t.slice(first, start), newline) + 1, t.runeStart(end)}, true
	}
	return match{}, false
}

// A lineReader reads up to the end of a line. A search takes only what it needs
// of one, which may be the whole result.
type lineReader struct {
	text *text
	at   int
}

func (r *lineReader) ReadRune() (rune, int, error) {
	char, size := utf8.DecodeRune(r.text.slice(r.at, r.at+utf8.UTFMax))
	if size == 0 || char == '\n' {
		return 0, 0, io.EOF
	}
	r.at += size
	return char, size, nil
}
