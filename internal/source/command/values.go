package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/template"
)

// longestWords is more than systems accept, and keeps a list from multiplying
// a long value beside it.
const longestWords = 4 << 20

// values are the validated arguments of one call.
type values struct {
	given, all rawjson.Object // without and with the defaults
	allowDash  []string
}

// text is a string as it is, nothing for null, and any other value as JSON.
func text(value json.RawMessage) string {
	if s, ok := rawjson.Unquote(value); ok || rawjson.IsNull(value) {
		return s
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // it was validated
	return compact.String()
}

func (v values) text(name string) string { return text(v.all.Get(name)) }

// words fills one word of the command. A null leaves the word out, and a list
// repeats it for each item.
func (v values) words(word template.Template) ([]string, error) {
	list, items := "", []json.RawMessage{nil}
	for _, name := range word.Names() {
		value := v.all.Get(name)
		switch {
		case rawjson.IsNull(value):
			return nil, nil
		case value[0] == '[' && list != "" && list != name:
			return nil, fmt.Errorf("%s and %s are both lists, and share one argument of the command", list, name)
		case value[0] == '[':
			list = name
			items, _ = rawjson.Elements(value)
			items = slices.DeleteFunc(items, func(item json.RawMessage) bool { return rawjson.IsNull(item) })
		}
	}
	words, size := make([]string, len(items)), 0
	for i, item := range items {
		fill := func(name string) string {
			if name == list {
				return text(item)
			}
			return v.text(name)
		}
		words[i] = word.Fill(fill)
		if size += len(words[i]) + 1; size > longestWords {
			return nil, fmt.Errorf("they are too long for a command line, at more than %d bytes", longestWords)
		}
		if err := v.checkWord(word, words[i], fill); err != nil {
			return nil, err
		}
	}
	return words, nil
}

func (v values) checkWord(word template.Template, filled string, fill func(string) string) error {
	if err := checkNUL(word, fill); err != nil || !strings.HasPrefix(filled, "-") {
		return err
	}
	// An empty value counts too, as it lets what follows start the argument.
	for _, name := range word.Leading() {
		if v.given.Get(name) != nil && !slices.Contains(v.allowDash, name) && !slices.Contains(v.allowDash, "true") {
			return fmt.Errorf(`%s: would start an argument with "-", which the program could take for an option (see the task's allow_dash)`, name)
		}
		if fill(name) != "" {
			break
		}
	}
	return nil
}

func checkNUL(t template.Template, fill func(string) string) error {
	for _, name := range t.Names() {
		if strings.ContainsRune(fill(name), 0) {
			return fmt.Errorf("%s: holds a NUL character, which no program can be given", name)
		}
	}
	return nil
}

// env fills the variables that name only arguments. Any other stays exactly as
// it is, since a password may hold braces.
func (v values) env(variables map[string]string, templates map[string]template.Template) (map[string]string, error) {
	env := make(map[string]string, len(variables))
	for key, value := range variables {
		t := templates[key]
		if names := t.Names(); names != nil && !slices.ContainsFunc(names, func(name string) bool { return v.all.Get(name) == nil }) {
			if err := checkNUL(t, v.text); err != nil {
				return nil, err
			}
			value = t.Fill(v.text)
		}
		env[key] = value
	}
	return env, nil
}
