package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// fold removes the differences of width and of Latin accents.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return text
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r >= 0x300 && r <= 0x36f {
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// unspaced reports whether a character is of a script that does not put spaces
// between words, or joins particles to them.
func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// A class is what a character is to [runs].
type class int

const (
	separator class = iota
	spacedLetter
	unspacedLetter
)

func classOf(r rune) class {
	switch {
	case !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < utf8.RuneSelf || !unicode.IsMark(r)):
		return separator
	case unspaced(r):
		return unspacedLetter
	}
	return spacedLetter
}

// runs splits text into stretches of letters and digits, each spaced or not.
func runs(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, current := 0, separator
		for i, r := range text {
			next := spacedLetter
			if r < 'a' || r > 'z' {
				next = classOf(r)
			}
			if next == current {
				continue
			}
			if current != separator && !yield(text[start:i]) {
				return
			}
			start, current = i, next
		}
		if current != separator {
			yield(text[start:])
		}
	}
}
