package schema

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// What a model is told, in a schema and in an error.
const (
	timeForm     = "time in RFC 3339 form, such as 2026-01-31T09:30:00Z"
	durationForm = "duration such as 90s, 15m or 1h30m"
	durationHelp = "A " + durationForm + ". A bare number is nanoseconds."
)

func described(s rawjson.Object, text string) rawjson.Object {
	return s.With("description", rawjson.Quote(text))
}

func (in *inferrer) time() rawjson.Object {
	s := typed("string").With("format", rawjson.Quote("date-time"))
	if in.use == Input { // some model APIs drop the format
		s = described(s, "A "+timeForm+".")
	}
	return s
}

// duration takes text as well as the integer that encoding/json knows.
func (in *inferrer) duration() rawjson.Object {
	if in.use != Input {
		return described(typed("integer"), "In nanoseconds.")
	}
	return described(rawjson.Object{{Name: "type", Value: json.RawMessage(`["integer","string"]`)}}, durationHelp)
}

// tagValue lets a duration's tags say 30s.
func tagValue(t reflect.Type, text string) string {
	for t.Kind() == reflect.Pointer || (t.Kind() == reflect.Slice && t.Elem() != t) {
		t = t.Elem()
	}
	if d, err := time.ParseDuration(text); err == nil && t == reflect.TypeFor[time.Duration]() {
		return strconv.FormatInt(int64(d), 10)
	}
	return text
}

// spellDuration words a duration's bound as its tag and a model would. A number
// of nanoseconds is hard to read.
func spellDuration(nanoseconds string) string {
	n, err := strconv.ParseInt(nanoseconds, 10, 64)
	if err != nil {
		return nanoseconds
	}
	return time.Duration(n).String()
}

// Times knows where a Go type has times and durations. Nil knows of none.
type Times struct {
	time, duration bool
	fields         map[string]*Times
	each           *Times // of a list's or a map's values
}

// TimesOf returns nil for a type that has neither times nor durations.
func TimesOf(t reflect.Type) *Times {
	seen := map[reflect.Type]*Times{}
	root := findTimes(t, seen)
	if seen[reflect.TypeFor[time.Time]()] == nil && seen[reflect.TypeFor[time.Duration]()] == nil {
		return nil
	}
	return root
}

func findTimes(t reflect.Type, seen map[reflect.Type]*Times) *Times {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if seen[t] != nil {
		return seen[t]
	}
	found := &Times{time: t == reflect.TypeFor[time.Time](), duration: t == reflect.TypeFor[time.Duration]()}
	seen[t] = found
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, encoding.TextUnmarshaler:
		return found
	}
	switch t.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map:
		found.each = findTimes(t.Elem(), seen)
	case reflect.Struct:
		found.fields = map[string]*Times{}
		for _, f := range jsonFields(t) {
			if !f.quoted {
				found.fields[f.name] = findTimes(f.Type, seen)
			}
		}
	}
	return found
}

// Read checks the times in arguments, and writes durations as encoding/json
// reads them. Any other fault it leaves for the schema to find.
func (t *Times) Read(args json.RawMessage) (json.RawMessage, error) {
	if t == nil || rawjson.Check(args, maxDepth) != nil {
		return args, nil //nolint:nilerr // the schema reports it
	}
	read, mismatch := t.read(args)
	if mismatch != nil {
		return nil, mismatch
	}
	return read, nil
}

func (t *Times) read(value json.RawMessage) (json.RawMessage, *Error) {
	if t == nil {
		return value, nil
	}
	switch kind := rawjson.TypeOf(value); {
	case kind == "string" && t.time && new(time.Time).UnmarshalJSON(value) != nil:
		return nil, problem("must be a %s", timeForm)
	case kind == "string" && t.duration:
		text, _ := rawjson.Unquote(value)
		d, err := time.ParseDuration(text)
		if err != nil {
			return nil, problem("must be a %s, in the units ms, s, m and h", durationForm)
		}
		return strconv.AppendInt(nil, int64(d), 10), nil
	case kind == "array" && t.each != nil:
		return t.readList(value)
	case kind == "object" && (t.each != nil || t.fields != nil):
		return t.readObject(value)
	}
	return value, nil
}

func (t *Times) readList(value json.RawMessage) (_ json.RawMessage, mismatch *Error) {
	elements, _ := rawjson.Elements(value)
	for i, element := range elements {
		if elements[i], mismatch = t.each.read(element); mismatch != nil {
			return nil, mismatch.under("[" + strconv.Itoa(i) + "]")
		}
	}
	return rawjson.Array(elements...), nil
}

func (t *Times) readObject(value json.RawMessage) (_ json.RawMessage, mismatch *Error) {
	members, _ := rawjson.Parse(value)
	for i, m := range members {
		inner := t.each
		if t.fields != nil {
			inner = t.fields[m.Name]
		}
		if members[i].Value, mismatch = inner.read(m.Value); mismatch != nil {
			return nil, mismatch.under(shorten(m.Name, 100))
		}
	}
	return members.JSON(), nil
}
