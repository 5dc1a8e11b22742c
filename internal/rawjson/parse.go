package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// Errors for valid JSON of the wrong kind.
var (
	ErrNotObject = errors.New("not a JSON object")
	ErrNotArray  = errors.New("not a JSON array")
)

// Parse validates an object and splits it into members that alias data. It
// refuses duplicate names at the top level only: see [Check] for the rest.
func Parse(data []byte) (Object, error) {
	outer, _, err := ParseInto(data, "", "")
	return outer, err
}

// ParseInto is [Parse] that also splits the object under one of two names in
// the same pass, which halves the cost of reading a large message.
func ParseInto(data []byte, name, orName string) (outer, inner Object, err error) {
	s := newScanner(data, true)
	defer s.release()
	outer, err = s.object(func(member string) (bool, error) {
		if member == "" || (member != name && member != orName) || s.dec.PeekKind() != '{' {
			return false, nil
		}
		inner, err = s.object(nil)
		return true, err
	})
	if err != nil {
		return nil, nil, err
	}
	return outer, inner, s.end()
}

// Elements validates an array and splits it into values that alias data.
func Elements(data []byte) ([]json.RawMessage, error) {
	s := newScanner(data, true)
	defer s.release()
	if err := s.open('[', ErrNotArray); err != nil {
		return nil, err
	}
	var elements []json.RawMessage
	for s.dec.PeekKind() != ']' {
		value, err := s.value()
		if err != nil {
			return nil, err
		}
		elements = append(elements, value)
	}
	if _, err := s.dec.ReadToken(); err != nil {
		return nil, err
	}
	return elements, s.end()
}

// A DepthError reports JSON that is nested past the limit.
type DepthError struct{ Limit int }

func (e *DepthError) Error() string {
	return fmt.Sprintf("JSON is nested deeper than %d levels (limits.depth)", e.Limit)
}

// Check refuses JSON that two readers might understand differently: invalid
// syntax or UTF-8, a duplicate name at any depth, or nesting past maxDepth.
func Check(data []byte, maxDepth int) error {
	s := newScanner(data, false)
	defer s.release()
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= maxDepth {
		if _, err := s.dec.ReadValue(); err != nil {
			return err
		}
		return s.end()
	}
	for {
		if _, err := s.dec.ReadToken(); err != nil {
			return err
		}
		switch depth := s.dec.StackDepth(); {
		case depth > maxDepth:
			return &DepthError{maxDepth}
		case depth == 0:
			return s.end()
		}
	}
}

type scanner struct {
	data []byte
	buf  bytes.Buffer // the decoder reads a bytes.Buffer in place
	dec  jsontext.Decoder
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(data []byte, tolerant bool) *scanner {
	s := scanners.Get().(*scanner)
	s.data, s.buf = data, *bytes.NewBuffer(data)
	s.dec.Reset(&s.buf, jsontext.AllowDuplicateNames(tolerant), jsontext.AllowInvalidUTF8(tolerant))
	return s
}

func (s *scanner) release() {
	s.data, s.buf = nil, bytes.Buffer{}
	s.dec.Reset(&s.buf)
	scanners.Put(s)
}

func (s *scanner) open(kind jsontext.Kind, wrongKind error) error {
	if s.dec.PeekKind() != kind {
		if _, err := s.dec.ReadValue(); err != nil {
			return err
		}
		return wrongKind
	}
	_, err := s.dec.ReadToken()
	return err
}

func (s *scanner) value() (json.RawMessage, error) {
	value, err := s.dec.ReadValue()
	end := int(s.dec.InputOffset())
	return s.data[end-len(value) : end : end], err
}

// object reads an object. If descend consumes a member's value, it says so.
func (s *scanner) object(descend func(name string) (bool, error)) (Object, error) {
	if err := s.open('{', ErrNotObject); err != nil {
		return nil, err
	}
	members := make(Object, 0, 4)
	for s.dec.PeekKind() != '}' {
		member, err := s.member(descend)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	if _, err := s.dec.ReadToken(); err != nil {
		return nil, err
	}
	return members, distinct(members)
}

func (s *scanner) member(descend func(name string) (bool, error)) (Member, error) {
	quoted, err := s.value()
	if err != nil {
		return Member{}, err
	}
	name, _ := Unquote(quoted)
	if descend != nil {
		start := s.dec.InputOffset()
		if consumed, err := descend(name); consumed {
			end := s.dec.InputOffset()
			return Member{name, bytes.TrimLeft(s.data[start:end:end], ": \t\r\n")}, err
		}
	}
	value, err := s.value()
	return Member{name, value}, err
}

func (s *scanner) end() error {
	if len(bytes.TrimLeft(s.data[s.dec.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("unexpected text after the JSON value")
	}
	return nil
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
