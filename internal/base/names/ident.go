package names

import (
	"strings"
	"unicode"
)

// Words splits text at everything but letters and digits, and where the case
// changes: getHTTPStatus and get-http-status both give three words. A plural
// acronym such as IDs stays whole, and digits stay with the word before them.
func Words(text string) []string {
	var words []string
	for run := range strings.FieldsFuncSeq(text, isSeparator) {
		start, previous := 0, rune(0)
		for i, r := range run {
			if i > 0 && unicode.IsUpper(r) && (!unicode.IsUpper(previous) || startsWord(run[i:])) {
				words, start = append(words, run[start:i]), i
			}
			previous = r
		}
		words = append(words, run[start:])
	}
	return words
}

// Snake writes an identifier in snake_case.
func Snake(name string) string { return strings.ToLower(strings.Join(Words(name), "_")) }

func isSeparator(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r)
}

// startsWord reports whether the capital that begins text is the first letter
// of a word, rather than the last of an acronym.
func startsWord(text string) bool {
	lower := 0
	var last rune
	for i, r := range text {
		if i == 0 {
			continue
		}
		if !unicode.IsLower(r) || lower == 2 {
			break
		}
		lower, last = lower+1, r
	}
	return lower == 2 || (lower == 1 && last != 's')
}
