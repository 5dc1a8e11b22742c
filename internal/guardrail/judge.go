package guardrail

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxEmbedding bounds JSON inside strings inside JSON.
const maxEmbedding = 8

var errEmbedding = errors.New("JSON is wrapped in too many strings")

// Judge returns the first of the rules that a JSON value breaks, or nil. An
// error means that the value could not be judged, and so must not be used.
func Judge(rules []*CallRule, value json.RawMessage) (*CallRule, error) {
	if len(value) == 0 {
		return nil, nil
	}
	j := judge{rules: rules, broken: len(rules)}
	at := make([]cursor, len(rules))
	for i := range at {
		at[i].rule = i
	}
	if err := j.document(value, at); err != nil || j.broken == len(rules) {
		return nil, err
	}
	return rules[j.broken], nil
}

// A cursor is how much of a rule's path leads to the value at hand.
type cursor struct{ rule, depth int }

type judge struct {
	rules     []*CallRule
	broken    int // the earliest rule that is broken so far
	embedding int
}

func (j *judge) rest(c cursor) []string { return j.rules[c.rule].path[c.depth:] }

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

func (j *judge) document(data []byte, at []cursor) error {
	dec := decoders.Get().(*jsontext.Decoder)
	defer func() {
		dec.Reset(new(bytes.Buffer))
		decoders.Put(dec)
	}()
	// Both values of a repeated name are judged.
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return j.value(dec, at)
}

func (j *judge) value(dec *jsontext.Decoder, at []cursor) error {
	if len(at) == 0 {
		return dec.SkipValue()
	}
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	switch token.Kind() {
	case '{':
		return j.object(dec, at)
	case '[':
		return j.array(dec, at)
	case '"':
		text := token.String()
		j.text(text, at, asValue)
		return j.embedded(text, at)
	case '0':
		j.text(token.String(), at, asNumber)
	case 't', 'f':
		j.text(token.String(), at, asValue)
	}
	return nil
}

func (j *judge) object(dec *jsontext.Decoder, at []cursor) error {
	inner := make([]cursor, 0, len(at))
	for dec.PeekKind() != '}' {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		key := token.String()
		j.text(key, at, asKey)
		path := keyPath(key)
		inner = inner[:0]
		for _, c := range at {
			rest := j.rest(c)
			if n := overlap(rest, path); n > 0 || len(rest) == 0 {
				inner = append(inner, cursor{c.rule, c.depth + n})
			}
		}
		if err := j.value(dec, inner); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

// array lets a path pass through a list, or else name a place in it.
func (j *judge) array(dec *jsontext.Decoder, at []cursor) error {
	inner := slices.Clone(at)
	for i := 0; dec.PeekKind() != ']'; i++ {
		inner = inner[:len(at)]
		for _, c := range at {
			rest, next := j.rest(c), cursor{c.rule, c.depth + 1}
			if len(rest) > 0 && fits(rest[0], strconv.Itoa(i)) && !slices.Contains(inner, next) {
				inner = append(inner, next)
			}
		}
		if err := j.value(dec, inner); err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}

// embedded judges the JSON in a string, which some servers decode for their tools.
func (j *judge) embedded(text string, at []cursor) error {
	text = strings.TrimSpace(text)
	if text == "" || !strings.ContainsAny(text[:1], `{["`) {
		return nil
	}
	if j.embedding == maxEmbedding {
		return errEmbedding
	}
	j.embedding++
	defer func() { j.embedding-- }()
	at = slices.DeleteFunc(slices.Clone(at), func(c cursor) bool { return j.rules[c.rule].Allow && len(j.rest(c)) == 0 })
	if err := j.document([]byte(text), at); errors.Is(err, errEmbedding) {
		return err
	}
	return nil // text that only starts like JSON was judged as text
}

// A role is what a piece of text is in its JSON.
type role int

const (
	asValue role = iota
	asNumber
	asKey
)

// text judges a value, or a key inside a value, by the rules that select it.
func (j *judge) text(value string, at []cursor, as role) {
	denied := false
	for _, c := range at {
		switch r := j.rules[c.rule]; {
		case c.depth < len(r.path) || c.rule >= j.broken:
		case !r.Allow:
			denied = true
		case as == asKey && r.Field == "*":
		case as == asNumber && r.permitsNumber(value):
		case as == asNumber || !r.permits(value):
			j.broken = c.rule
		}
	}
	if denied {
		j.deny(value, at)
	}
}

func (j *judge) deny(value string, at []cursor) {
	for spelling := range readings(value) {
		text := newReading(spelling)
		for _, c := range at {
			if r := j.rules[c.rule]; c.rule < j.broken && !r.Allow && c.depth == len(r.path) && r.matches(text) {
				j.broken = c.rule
			}
		}
	}
}
