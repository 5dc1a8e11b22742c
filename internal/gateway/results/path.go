package results

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A step is one part of a JSON path: a name, an index, a slice or *.
type step struct {
	text   string
	quoted bool // so it can only be a name
}

// parsePath reads the part of JSONPath that needs no expressions. The leading $
// is optional.
func parsePath(path string) (steps []step, err error) {
	rest := strings.TrimSpace(path)
	if rest == "$" || strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	} else if !strings.HasPrefix(rest, ".") && !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		var s step
		ok := false
		switch {
		case strings.HasPrefix(rest, `["`), strings.HasPrefix(rest, "['"):
			s.text, rest, ok = strings.Cut(rest[2:], rest[1:2]+"]")
			s.quoted = true
		case rest[0] == '[':
			s.text, rest, ok = strings.Cut(rest[1:], "]")
			ok = ok && s.text != "" && (s.text == "*" || strings.Trim(s.text, "-:0123456789") == "")
		case rest[0] == '.':
			end := 1 + strings.IndexAny(rest[1:]+".", ".[")
			s.text, rest, ok = rest[1:end], rest[end:], end > 1
		}
		if !ok {
			return nil, fmt.Errorf(`cannot read the path %.200q: write it as $.items[0].name, with [-1], [2:5], [*] or ["a b"]; filters and .. are not supported`, path)
		}
		steps = append(steps, s)
	}
	return steps, nil
}

// pick returns the value at a path, or a list if the path can have several.
func pick(root json.RawMessage, path string) (json.RawMessage, error) {
	steps, err := parsePath(path)
	if err != nil {
		return nil, err
	}
	values, several := []json.RawMessage{root}, false
	for _, s := range steps {
		var next []json.RawMessage
		for _, value := range values {
			found, many := s.take(value)
			next, several = append(next, found...), several || many
		}
		if len(next) == 0 && !several {
			return nil, fmt.Errorf("the path finds no %.100q in %s", s.text, describe(values[0]))
		}
		values = next
	}
	if several {
		return rawjson.Array(values...), nil
	}
	return values[0], nil
}

func (s step) take(value json.RawMessage) (found []json.RawMessage, many bool) {
	all := s.text == "*" && !s.quoted
	if members, err := rawjson.Parse(value); err == nil {
		for _, m := range members {
			if all || m.Name == s.text {
				found = append(found, m.Value)
			}
		}
		return found, all
	}
	elements, err := rawjson.Elements(value)
	if err != nil || s.quoted {
		return nil, false
	}
	first, last, isSlice := strings.Cut(s.text, ":")
	from, fromOK := position(first, 0, len(elements))
	to, toOK := position(last, len(elements), len(elements))
	switch {
	case all:
		return elements, true
	case !fromOK || !toOK:
		return nil, false
	case isSlice:
		to = min(max(to, 0), len(elements))
		return elements[min(max(from, 0), to):to], true
	case from < 0 || from >= len(elements):
		return nil, false
	}
	return elements[from : from+1], false
}

// position reads an index, which counts from the end if it is negative.
func position(text string, absent, length int) (int, bool) {
	if text == "" {
		return absent, true
	}
	i, err := strconv.Atoi(text)
	if i < 0 {
		i += length
	}
	return i, err == nil
}

// describe tells a reader who missed what there is to find.
func describe(value json.RawMessage) string {
	if members, err := rawjson.Parse(value); err == nil {
		var names []string
		for _, m := range members[:min(len(members), 20)] {
			names = append(names, fmt.Sprintf("%.40q", m.Name))
		}
		return fmt.Sprintf("an object of %d keys: %s", len(members), strings.Join(names, ", "))
	}
	if elements, err := rawjson.Elements(value); err == nil {
		return fmt.Sprintf("a list of %d items", len(elements))
	}
	return "a value that is no object or list"
}
