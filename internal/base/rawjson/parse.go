package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Errors for valid JSON of the wrong kind.
var (
	ErrNotObject = errors.New("not a JSON object")
	ErrNotArray  = errors.New("not a JSON array")
)

var errTrailing = errors.New("unexpected text after the JSON value")

// Parse validates an object and splits it into members that alias data. It
// refuses duplicate names at the top level only: see [Check] for the rest.
func Parse(data []byte) (Object, error) {
	outer, _, err := ParseInto(data, "", "")
	return outer, err
}

// ParseInto is [Parse] that also splits the object under one of two names in
// the same pass, which halves the cost of reading a large message.
func ParseInto(data []byte, name, orName string) (outer, inner Object, err error) {
	outer, inner, end := members(data, skipSpace(data, 0), name, orName)
	if end < 0 || skipSpace(data, end) < len(data) {
		return nil, nil, explain(data, ErrNotObject)
	}
	if err := errors.Join(distinct(outer), distinct(inner)); err != nil {
		return nil, nil, err
	}
	return outer, inner, nil
}

// Elements validates an array and splits it into values that alias data.
func Elements(data []byte) (elements []json.RawMessage, err error) {
	end := each(data, skipSpace(data, 0), '[', func(start int) int {
		end := valueEnd(data, start)
		if end >= 0 {
			elements = append(elements, data[start:end:end])
		}
		return end
	})
	if end < 0 || skipSpace(data, end) < len(data) {
		return nil, explain(data, ErrNotArray)
	}
	return elements, nil
}

func members(data []byte, i int, into, orInto string) (outer, inner Object, end int) {
	outer = make(Object, 0, 4)
	end = each(data, i, '{', func(i int) (end int) {
		start := skipName(data, i)
		if start < 0 || start == len(data) {
			return declined
		}
		name, _ := Unquote(data[i : i+bytes.LastIndexByte(data[i:start], '"')+1])
		if name != "" && (name == into || name == orInto) && data[start] == '{' {
			inner, _, end = members(data, start, "", "")
		} else {
			end = valueEnd(data, start)
		}
		if end >= 0 {
			outer = append(outer, Member{name, data[start:end:end]})
		}
		return end
	})
	return outer, inner, end
}

// each passes item the start of each member or element of the container at
// data[i]. Both return the offset after what they read.
func each(data []byte, i int, opening byte, item func(start int) (end int)) int {
	if i == len(data) || data[i] != opening {
		return declined
	}
	if i = skipSpace(data, i+1); i < len(data) && data[i] == closing(opening) {
		return i + 1
	}
	for {
		if i = item(i); i < 0 {
			return declined
		}
		switch i = skipSpace(data, i); {
		case i < len(data) && data[i] == ',':
			i = skipSpace(data, i+1)
		case i < len(data) && data[i] == closing(opening):
			return i + 1
		default:
			return declined
		}
	}
}

// valueEnd is [skipValue] at any depth that jsontext allows.
func valueEnd(data []byte, i int) int {
	if end := skipValue(data, i); end >= 0 {
		return end
	}
	dec := tolerantDecoder(data[i:])
	if _, err := dec.ReadValue(); err != nil {
		return declined
	}
	return i + int(dec.InputOffset())
}

func tolerantDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// explain says what is wrong with data, or that it is only of the wrong kind.
func explain(data []byte, wrongKind error) error {
	end := skipValue(data, skipSpace(data, 0))
	if end < 0 {
		dec := tolerantDecoder(data)
		if _, err := dec.ReadValue(); err != nil {
			return err
		}
		end = int(dec.InputOffset())
	}
	if skipSpace(data, end) < len(data) {
		return errTrailing
	}
	return wrongKind
}

func distinct(o Object) error {
	const fewMembers = 16 // below this, comparing pairs beats a map
	var seen map[string]bool
	if len(o) > fewMembers {
		seen = make(map[string]bool, len(o))
	}
	for i, m := range o {
		if seen[m.Name] || (seen == nil && o[:i].Get(m.Name) != nil) {
			return fmt.Errorf("%w %q", jsontext.ErrDuplicateName, m.Name)
		}
		if seen != nil {
			seen[m.Name] = true
		}
	}
	return nil
}
