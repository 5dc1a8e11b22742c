package client

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// arguments are those of a call as the command line gives them, before a schema
// types them. Words override base, and files override words.
type arguments struct {
	base  rawjson.Object
	words []string
	files []file
	warnf func(format string, args ...any)
}

// A file is one --file.
type file struct {
	key  string
	data []byte
}

// arguments reads all input, so that a bad path fails before a server starts.
func (c *caller) arguments(words []string) (a arguments, err error) {
	a = arguments{words: words, warnf: c.t.Warnf}
	if a.base, err = c.input(); err != nil {
		return a, fmt.Errorf("--input-json: %w", err)
	}
	stdinUsed := c.inputJSON == "-"
	for _, flag := range c.files {
		key, path, _ := strings.Cut(flag, "=")
		switch {
		case key == "" || path == "":
			return a, fmt.Errorf("--file must be key=PATH, or key=- for stdin, not %q", flag)
		case path == "-" && stdinUsed:
			return a, errors.New("only one --file or --input-json can read stdin: give the others a path")
		}
		stdinUsed = stdinUsed || path == "-"
		data, err := readArgument(c.t.In, path)
		if err != nil {
			return a, fmt.Errorf("--file %s: %w", key, err)
		}
		a.files = append(a.files, file{key, data})
	}
	return a, nil
}

// input reads --input-json.
func (c *caller) input() (args rawjson.Object, err error) {
	text := []byte(c.inputJSON)
	switch {
	case c.inputJSON == "":
		return nil, nil
	case c.inputJSON == "-":
		text, err = textfile.ReadFrom(c.t.In, "stdin", textfile.Limit)
	case c.inputJSON[0] == '@':
		text, err = textfile.Read(c.inputJSON[1:], textfile.Limit)
	}
	if err != nil {
		return nil, err
	}
	return schema.ArgumentObject(text)
}

func readArgument(in io.Reader, path string) ([]byte, error) {
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(in, textfile.Limit+1))
	if len(data) > textfile.Limit {
		return nil, fmt.Errorf("%w of %d bytes", textfile.ErrTooLarge, textfile.Limit)
	}
	return data, err
}

func (a arguments) forTool(tool *service.Tool) (json.RawMessage, error) {
	s := schema.NewOutline(tool.InputSchema())
	args, err := a.typed(s)
	if err == nil {
		closed := string(s.Keyword("additionalProperties")) == "false" && s.Keyword("patternProperties") == nil
		err = a.check(args, s.Names(), s.Missing(args), closed)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n\n  %s", err, signature(tool))
	}
	return args.JSON(), nil
}

func (a arguments) forPrompt(prompt service.Item) (json.RawMessage, error) {
	args, err := a.typed(schema.Outline{})
	for _, m := range args {
		if _, isText := rawjson.Unquote(m.Value); !isText {
			args = args.With(m.Name, rawjson.Quote(string(m.Value))) // a prompt takes only strings
		}
	}
	var known, missing []string
	for _, arg := range promptArguments(prompt) {
		known = append(known, arg.Text("name"))
		if arg.True("required") && args.Get(arg.Text("name")) == nil {
			missing = append(missing, arg.Text("name"))
		}
	}
	if err == nil {
		err = a.check(args, known, missing, false)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n\n  %s", err, promptSignature(prompt))
	}
	return args.JSON(), nil
}

// typed gives each value the type that the schema has for it.
func (a arguments) typed(s schema.Outline) (rawjson.Object, error) {
	args, err := s.Arguments(a.base, a.words)
	if err != nil {
		return nil, err
	}
	var keys []string
	for i, word := range a.words {
		if key, _, _ := strings.Cut(word, "="); i > 0 || !strings.HasPrefix(strings.TrimSpace(word), "{") {
			keys = append(keys, key)
		}
	}
	lists := map[string][]json.RawMessage{}
	for _, f := range a.files {
		property := s.Property(f.key)
		value, err := f.value(property)
		if err != nil {
			return nil, fmt.Errorf("--file %s: %w", f.key, err)
		}
		if lists[f.key] == nil {
			keys = append(keys, f.key)
		}
		if takesBytes(property.Items()) {
			lists[f.key] = append(lists[f.key], value)
			value = rawjson.Array(lists[f.key]...)
		}
		args = args.With(f.key, value)
	}
	a.warnOfRepeats(s, keys)
	return args, nil
}

func (a arguments) warnOfRepeats(s schema.Outline, keys []string) {
	count := map[string]int{}
	for _, key := range keys {
		if count[key]++; count[key] != 2 {
			continue
		}
		advice := ""
		if slices.Contains(s.Property(key).Types(), "array") {
			advice = fmt.Sprintf(`: for a list, write %s='["a", "b"]'`, key)
		}
		a.warnf("%s is given more than once, and only the last value is sent%s", key, advice)
	}
}

// check looks for missing arguments and mistyped names. A server may take names
// that it does not declare, so one is an error only if the call cannot succeed.
func (a arguments) check(args rawjson.Object, known, missing []string, closed bool) error {
	unused := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(known))), func(name string) bool { return args.Get(name) != nil })
	var faults []string
	if len(missing) > 0 {
		faults = append(faults, "missing required arguments: "+strings.Join(missing, ", "))
	}
	for _, m := range args {
		if slices.Contains(known, m.Name) {
			continue
		}
		if hint := names.Hint(m.Name, unused); hint != "" && (closed || len(missing) > 0) {
			faults = append(faults, fmt.Sprintf("unknown argument %q%s", m.Name, hint))
		} else if hint != "" {
			a.warnf("unknown argument %q is sent as it is%s", m.Name, hint)
		}
	}
	if faults == nil {
		return nil
	}
	return errors.New(strings.Join(faults, "\n"))
}

func keywordText(s schema.Outline, name string) string {
	text, _ := rawjson.Unquote(s.Keyword(name))
	return text
}

// takesBytes reports whether a schema describes a file's content.
func takesBytes(s schema.Outline) bool {
	return keywordText(s, "contentEncoding") == "base64" || slices.Contains([]string{"byte", "binary", "base64", "data-url"}, keywordText(s, "format"))
}

// value is the content as the argument takes it. Text keeps its line endings.
func (f file) value(s schema.Outline) (json.RawMessage, error) {
	if takesBytes(s.Items()) {
		s = s.Items()
	}
	if takesBytes(s) {
		text := base64.StdEncoding.EncodeToString(f.data)
		if keywordText(s, "format") == "data-url" {
			text = "data:" + strings.ReplaceAll(http.DetectContentType(f.data), " ", "") + ";base64," + text
		}
		return rawjson.Quote(text), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), f.data)
	// The UTF-16 decoder replaces what it cannot read, and reports no error.
	damaged := !utf8.Valid(f.data) && bytes.ContainsRune(text, utf8.RuneError)
	if err != nil || damaged || !utf8.Valid(text) {
		return nil, errors.New("the file is not UTF-8 text, and the argument's schema does not ask for base64: convert the file, or pipe it through base64")
	}
	return s.Value(string(text))
}
