package model2vec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// longestWord bounds the work of splitting one, which grows with its square.
const longestWord = 100

// A tokenizer is BERT's WordPiece.
type tokenizer struct {
	rows map[string]int // by piece
	// within marks a piece that does not begin a word.
	within                  string
	lowercase, stripAccents bool
}

func parseTokenizer(text []byte) (*tokenizer, error) {
	var file struct {
		Normalizer struct {
			Lowercase    *bool
			StripAccents *bool `json:"strip_accents"`
		}
		Model struct {
			Type   string
			Within string `json:"continuing_subword_prefix"`
			Vocab  json.RawMessage
		}
	}
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, fmt.Errorf("it is not a tokenizer's JSON: %w", err)
	}
	if file.Model.Type != "WordPiece" {
		return nil, fmt.Errorf("its model is %.40q, and only WordPiece is supported: use a model such as potion-base-8M", file.Model.Type)
	}
	t := &tokenizer{within: file.Model.Within, lowercase: file.Normalizer.Lowercase == nil || *file.Normalizer.Lowercase}
	t.stripAccents = t.lowercase
	if file.Normalizer.StripAccents != nil {
		t.stripAccents = *file.Normalizer.StripAccents
	}
	if json.Unmarshal(file.Model.Vocab, &t.rows) != nil || len(t.rows) == 0 {
		return nil, errors.New("its vocab is not a table from pieces to rows")
	}
	return t, nil
}

// split returns the rows of a text's pieces. A word that cannot be made of pieces is left out.
func (t *tokenizer) split(text string) (rows []int) {
	if t.lowercase {
		text = strings.ToLower(text)
	}
	if t.stripAccents {
		text = norm.NFD.String(text)
	}
	var word []byte
	for _, r := range text {
		switch {
		case unicode.IsSpace(r):
			rows, word = t.appendWord(rows, word), word[:0]
		case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf) || t.stripAccents && unicode.Is(unicode.Mn, r):
		case unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r) || unicode.Is(unicode.Han, r):
			rows = t.appendWord(rows, word)
			rows, word = t.appendWord(rows, utf8.AppendRune(word[:0], r)), word[:0]
		default:
			word = utf8.AppendRune(word, r)
		}
	}
	return t.appendWord(rows, word)
}

// appendWord takes the longest piece that begins what is left, again and again.
func (t *tokenizer) appendWord(rows []int, word []byte) []int {
	if len(word) > longestWord {
		return rows
	}
	before, prefix := len(rows), ""
	var buffer [2 * longestWord]byte
	for len(word) > 0 {
		piece := append(append(buffer[:0], prefix...), word...)
		for ; len(piece) > len(prefix); piece = piece[:len(piece)-1] {
			if row, known := t.rows[string(piece)]; known {
				rows = append(rows, row)
				break
			}
		}
		if len(piece) == len(prefix) {
			return rows[:before]
		}
		word, prefix = word[len(piece)-len(prefix):], t.within
	}
	return rows
}
