package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"

	"github.com/toolfab/toolfab/internal/ident"
)

const (
	// longestWord leaves out hashes and encoded data.
	longestWord = 48
	// minor marks a stop word, which counts only in a name, as in turn_off.
	minor = "~"
)

// An analyzer turns text into terms, and remembers each word that it has met.
type analyzer struct{ stems map[string]string }

func newAnalyzer() *analyzer { return &analyzer{map[string]string{}} }

// terms appends the terms of a text, with its stop words only if asked.
func (a *analyzer) terms(terms []string, text string, stopWords bool) []string {
	for _, run := range runs(fold(text[:min(len(text), maxText)])) {
		if first, _ := utf8.DecodeRuneInString(run); unspaced(first) {
			terms = appendGrams(terms, run)
			continue
		}
		words := ident.Words(run)
		if len(words) == 2 {
			words = append(words, run) // GitHub is also written github
		}
		for _, word := range words {
			if bare := strings.TrimRight(word, "0123456789"); len(bare) > 2 && bare != word {
				terms = append(terms, a.stem(bare)) // OAuth2 is also OAuth
			}
			if term := a.stem(word); len(word) <= longestWord && (stopWords || !strings.HasPrefix(term, minor)) {
				terms = append(terms, term)
			}
		}
	}
	return terms
}

func (a *analyzer) stem(word string) string {
	word = strings.ToLower(word[:min(len(word), longestWord)])
	stem, known := a.stems[word]
	if !known {
		if stem = minor + word; !isStopWord(word) {
			stem = english.Stem(word, true)
		}
		a.stems[word] = stem
	}
	return stem
}

// isStopWord adds to Snowball's list the modal verbs and the ends of
// contractions, which that list lacks.
func isStopWord(word string) bool {
	switch word {
	case "could", "would", "shall", "may", "might", "must", "m", "d", "ll", "re", "ve":
		return true
	}
	return english.IsStopWord(word)
}

// compounds finds the known words in a name that runs them together, as
// readfile does.
func (a *analyzer) compounds(name string) (terms []string) {
	const shortest = 4
	words := ident.Words(strings.ToLower(name[:min(len(name), 4*longestWord)]))
	words = slices.DeleteFunc(words, func(word string) bool { return a.stems[word] != "" })
	own := a.terms(nil, name, false)
	for _, word := range words {
		for start := 0; start+shortest <= len(word); start++ {
			for end := min(len(word), start+longestWord); end >= start+shortest; end-- {
				if stem, known := a.stems[word[start:end]]; known && end-start < len(word) {
					if !slices.Contains(own, stem) && !strings.HasPrefix(stem, minor) {
						terms = append(terms, stem)
					}
					start = end - 1
					break
				}
			}
		}
	}
	return terms
}

// fold removes the differences of width and of Latin accents.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }) {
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

// runs splits text into stretches of letters and digits, each spaced or not.
func runs(text string) (all []string) {
	start, wasUnspaced := -1, false
	for i, r := range text + " " {
		letter := unicode.IsLetter(r) || unicode.IsDigit(r) || (r > unicode.MaxASCII && unicode.IsMark(r))
		if start >= 0 && (!letter || unspaced(r) != wasUnspaced) {
			all, start = append(all, text[start:i]), -1
		}
		if letter && start < 0 {
			start, wasUnspaced = i, unspaced(r)
		}
	}
	return all
}

// appendGrams stands in for a dictionary: it adds each pair of neighbouring
// characters, and each ideograph, which may be a word by itself.
func appendGrams(terms []string, run string) []string {
	previous := -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		if previous >= 0 {
			terms = append(terms, run[previous:end])
		}
		if unicode.Is(unicode.Han, r) || end-i == len(run) {
			terms = append(terms, run[i:end])
		}
		previous = i
	}
	return terms
}
