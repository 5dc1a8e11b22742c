package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/template"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// variables come from the environment, and then from a .env file that is read
// only if one is needed from it.
type variables struct {
	path string
	file func() (map[string]string, error)
	// files are those of ${file:PATH}.
	files secretFiles
}

func newVariables(path string) *variables {
	return &variables{path: path, file: sync.OnceValues(func() (map[string]string, error) {
		text, err := textfile.Read(path, textfile.Limit)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return textfile.ParseEnv(path, string(text))
	})}
}

// maxDefaults bounds the nesting of ${A:-${B:-…}}.
const maxDefaults = 8

// expand replaces ${VAR}, ${VAR:-default} and ${file:PATH}. $${ stands for ${
// itself, and a value is never expanded in turn.
func (v *variables) expand(text string, depth int) (string, error) {
	var out strings.Builder
	add := func(piece string) { out.WriteString(piece) }
	err := v.walk(text, depth, add, add)
	return out.String(), err
}

// template is expand for a text with placeholders. It looks for none in a
// variable's value, since a password may hold braces.
func (v *variables) template(text string) (t template.Template, err error) {
	written := ""
	err = v.walk(text, 0, func(piece string) { written += piece }, func(value string) {
		t, written = slices.Concat(t, template.Parse(written), template.Text(value)), ""
	})
	return append(t, template.Parse(written)...), err
}

// walk gives the pieces of an expanded text in order: those that are written
// in the file, and the values of variables.
func (v *variables) walk(text string, depth int, written, value func(string)) error {
	for {
		before, rest, found := strings.Cut(text, "${")
		written(before)
		if !found {
			return nil
		}
		if strings.HasSuffix(before, "$") {
			written("{")
			text = rest
			continue
		}
		end := closingBrace(rest)
		if end < 0 || depth > maxDefaults {
			return errors.New("a ${ is not closed, or nests too deep: write ${VAR}, or $${ for the characters themselves")
		}
		resolved, isDefault, err := v.resolve(rest[:end], depth)
		if isDefault {
			err = v.walk(resolved, depth+1, written, value)
		} else if err == nil {
			value(resolved)
		}
		if err != nil {
			return err
		}
		text = rest[end+1:]
	}
}

func closingBrace(text string) int {
	open := 1
	for i, c := range text {
		switch c {
		case '{':
			open++
		case '}':
			open--
			if open == 0 {
				return i
			}
		}
	}
	return -1
}

// resolve returns a reference's value, or else its default, which is yet to be expanded.
func (v *variables) resolve(reference string, depth int) (text string, isDefault bool, err error) {
	if path, ok := strings.CutPrefix(reference, "file:"); ok && !strings.HasPrefix(path, "-") {
		return v.fromFile(path, depth)
	}
	name, fallback, hasFallback := strings.Cut(reference, ":-")
	if !isVariable(name) {
		return "", false, errors.New("write a variable as ${VAR} or ${VAR:-default}, a file's text as ${file:PATH}, or $${ for the characters themselves")
	}
	if value := os.Getenv(name); value != "" {
		return value, false, nil
	}
	switch file, err := v.file(); {
	case err != nil:
		return "", false, err
	case file[name] != "":
		return file[name], false, nil
	case hasFallback:
		return fallback, true, nil
	}
	return "", false, fmt.Errorf("the variable %s has no value: set it in the environment or in %s, or write ${%[1]s:-default}", name, v.path)
}

func isVariable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return !isNameChar(r) })
}

func isNameChar(r rune) bool {
	return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

// lookup reads a variable for a reader that reports its own faults.
func (v *variables) lookup(name string) (string, bool) {
	value, set := os.LookupEnv(name)
	if value == "" {
		if file, _ := v.file(); file[name] != "" {
			return file[name], true
		}
	}
	return value, set
}
