package search

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"

	"github.com/toolfab/toolfab/internal/base/names"
)

const (
	// longestWord leaves out hashes and encoded data.
	longestWord = 48
	// minor marks a stop word, which counts only in a name, as in turn_off.
	minor = "~"
)

// A term is a stem, or a piece of unspaced text, by its number.
type term int32

// An analyzer turns text into terms. It remembers each word that it has met, so
// that meeting one again costs a lookup and no allocation.
type analyzer struct {
	spellings []string // of each term
	numbers   map[string]term
	words     map[string]word
	// proseEnded is set once the descriptions are read, and only names follow.
	proseEnded bool
}

type word struct {
	term           term
	minor, inProse bool
}

func newAnalyzer(size int) *analyzer {
	return &analyzer{numbers: make(map[string]term, size), words: make(map[string]word, size)}
}

// terms appends the terms of a text, with its stop words only if asked.
func (a *analyzer) terms(terms []term, text string, stopWords bool) []term {
	for run := range runs(fold(text[:min(len(text), maxText)])) {
		if first, _ := utf8.DecodeRuneInString(run); unspaced(first) {
			terms = a.appendGrams(terms, run)
		} else if !strings.ContainsFunc(run[1:], unicode.IsUpper) {
			terms = a.appendWord(terms, run, stopWords)
		} else {
			words := names.Words(run)
			if len(words) == 2 {
				words = append(words, run) // GitHub is also written github
			}
			for _, word := range words {
				terms = a.appendWord(terms, word, stopWords)
			}
		}
	}
	return terms
}

func (a *analyzer) appendWord(terms []term, text string, stopWords bool) []term {
	if len(text) > longestWord {
		return terms
	}
	if last := text[len(text)-1]; '0' <= last && last <= '9' {
		if bare := strings.TrimRight(text, "0123456789"); len(bare) > 2 {
			terms = a.appendWord(terms, bare, stopWords) // OAuth2 is also OAuth
		}
		return append(terms, a.number(strings.ToLower(text))) // it has no ending to take off
	}
	if w := a.word(text); stopWords || !w.minor {
		return append(terms, w.term)
	}
	return terms
}

func (a *analyzer) word(text string) word {
	w, known := a.words[text]
	if known {
		return w
	}
	if lower := strings.ToLower(text); lower != text {
		w = a.word(lower)
	} else if isStopWord(text) {
		w = word{a.number(minor + text), true, !a.proseEnded}
	} else {
		w = word{a.number(english.Stem(text, true)), false, !a.proseEnded}
	}
	a.words[text] = w
	return w
}

func (a *analyzer) number(spelling string) term {
	t, known := a.numbers[spelling]
	if !known {
		t, spelling = term(len(a.spellings)), strings.Clone(spelling) // or it would keep its whole text
		a.spellings, a.numbers[spelling] = append(a.spellings, spelling), t
	}
	return t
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

// appendCompounds adds to the terms of a name the known words that it runs
// together, as readfile does.
func (a *analyzer) appendCompounds(terms []term, name string) []term {
	const shortest = 4
	for run := range runs(strings.ToLower(name[:min(len(name), 4*longestWord)])) {
		if len(run) <= shortest || a.words[run].inProse {
			continue
		}
		for start := 0; start+shortest <= len(run); start++ {
			for end := min(len(run), start+longestWord); end >= start+shortest; end-- {
				if w, known := a.words[run[start:end]]; known && end-start < len(run) {
					if !w.minor && !slices.Contains(terms, w.term) {
						terms = append(terms, w.term)
					}
					start = end - 1
					break
				}
			}
		}
	}
	return terms
}

// appendGrams stands in for a dictionary: it adds each pair of neighbouring
// characters, and each ideograph, which may be a word by itself.
func (a *analyzer) appendGrams(terms []term, run string) []term {
	previous := -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		if previous >= 0 {
			terms = append(terms, a.number(run[previous:end]))
		}
		if unicode.Is(unicode.Han, r) || end-i == len(run) {
			terms = append(terms, a.number(run[i:end]))
		}
		previous = i
	}
	return terms
}
