package search

import (
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kljensen/snowball/english"
	"golang.org/x/text/unicode/norm"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// longestWord leaves out hashes and encoded data.
	longestWord = 48
	// minor marks a stop word, which counts only in a name, as in turn_off.
	minor = "~"
)

// A term is the number given to a stem, or to a piece of unspaced text.
type term int32

// An analyzer turns text into terms. It remembers each word that it has met, so
// that meeting one again costs a lookup and no allocation.
type analyzer struct {
	spellings []string // of each term
	numbers   map[string]term
	words     map[string]word
	// descriptionsRead is set once the descriptions are read, and only names follow.
	descriptionsRead bool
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
		w = word{a.number(minor + text), true, !a.descriptionsRead}
	} else {
		w = word{a.number(english.Stem(text, true)), false, !a.descriptionsRead}
	}
	a.words[text] = w
	return w
}

func (a *analyzer) number(spelling string) term {
	t, known := a.numbers[spelling]
	if !known {
		t, spelling = term(len(a.spellings)), strings.Clone(spelling) // or the substring would hold the whole text in memory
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

// A document is the terms of a tool, by field.
type document [fields][]term

// documents reads the names last, when the words that they may run together are known.
func (a *analyzer) documents(tools []*service.Tool) []document {
	documents := make([]document, len(tools))
	var terms []term // reused, so that each field is allocated once
	for i, t := range tools {
		terms = a.terms(terms[:0], t.Description(), false)
		described := len(terms)
		terms = a.arguments(terms, t.InputSchema(), schemaDepth)
		own := slices.Clone(terms)
		documents[i][descriptionField], documents[i][argumentField] = own[:described], own[described:]
	}
	a.descriptionsRead = true
	for i, t := range tools {
		terms = a.names(terms[:0], t)
		documents[i][nameField] = slices.Clone(terms)
	}
	for i, t := range tools {
		documents[i][nameField] = a.appendCompounds(documents[i][nameField], t.Name)
	}
	return documents
}

// names adds the terms of a tool's name, and the further ones of its titles and tags.
func (a *analyzer) names(terms []term, t *service.Tool) []term {
	terms = a.terms(terms, t.Name, true)
	add := func(label string) {
		known := len(terms)
		labelled := a.terms(terms, label, false)
		for _, term := range labelled[known:] {
			if !slices.Contains(terms, term) {
				terms = append(terms, term)
			}
		}
	}
	add(t.Def.Text("title"))
	if t.Def.Get("annotations") != nil {
		add(t.Def.Object("annotations").Text("title"))
	}
	for _, tag := range t.Tags {
		add(tag)
	}
	return terms
}

// arguments adds the names, descriptions and choices that a schema holds.
func (a *analyzer) arguments(terms []term, schema json.RawMessage, depth int) []term {
	if depth == 0 || !rawjson.IsObject(schema) {
		return terms
	}
	keywords, _ := rawjson.Parse(schema)
	for _, k := range keywords {
		switch k.Name {
		case "description":
			terms = a.terms(terms, keywords.Text(k.Name), false)
		case "enum":
			terms = a.terms(terms, string(k.Value), false)
		case "items":
			terms = a.arguments(terms, k.Value, depth-1)
		case "properties", "$defs":
			for _, p := range keywords.Object(k.Name) {
				terms = a.arguments(a.terms(terms, p.Name, false), p.Value, depth-1)
			}
		case "anyOf", "oneOf", "allOf":
			branches, _ := rawjson.Elements(k.Value)
			for _, branch := range branches {
				terms = a.arguments(terms, branch, depth-1)
			}
		}
	}
	return terms
}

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
	}, norm.NFKD.String(strings.ToValidUTF8(text, " ")))) // a stray byte can make norm skip the letter after it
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
