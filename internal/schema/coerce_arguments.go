package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Arguments builds a call's arguments from command-line words: key=value
// pairs, after at most one JSON object. Each overrides base and those before it.
func (s Coercer) Arguments(base rawjson.Object, words []string) (rawjson.Object, error) {
	args := base
	if len(words) > 0 && strings.HasPrefix(strings.TrimSpace(words[0]), "{") {
		object, err := ArgumentObject([]byte(words[0]))
		if err != nil {
			return nil, fmt.Errorf("the arguments: %w", err)
		}
		for _, m := range object {
			args = args.With(m.Name, m.Value)
		}
		words = words[1:]
	}
	for _, word := range words {
		name, text, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("invalid argument %q: expected key=value, with quotes around a value that has spaces", word)
		}
		value, err := s.Property(name).Value(text)
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w, got %q", name, err, text)
		}
		args = args.With(name, value)
	}
	return args, nil
}

// ArgumentObject reads a JSON object that someone wrote, and puts it on one line.
func ArgumentObject(text []byte) (rawjson.Object, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)); err != nil {
		return nil, fmt.Errorf("invalid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if !rawjson.IsObject(value) {
		return nil, errors.New(`expected a JSON object, such as '{"name": "value"}'`)
	}
	return rawjson.Parse(json.RawMessage(value))
}

// Missing names the required properties that args lacks.
func (s Coercer) Missing(args rawjson.Object) []string {
	var missing []string
	for _, p := range s.Params() {
		if p.Required && args.Get(p.Name) == nil {
			missing = append(missing, p.Name)
		}
	}
	return missing
}
