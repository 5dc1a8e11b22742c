package confedit_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/toolfab/toolfab/internal/base/confedit"
)

var (
	oldPath, newPath = []string{"s", "old"}, []string{"s", "new"}
	value            = json.RawMessage(`{"args":["-i","a b"]}`)
)

// In each case s.new is set, and then s.old is deleted. An empty after is a refusal.
var cases = []struct {
	format        confedit.Format
	before, after string
}{
	{confedit.JSON, "", "{\n  \"s\": {\n    \"new\": {\n      \"args\": [\n        \"-i\",\n        \"a b\"\n      ]\n    }\n  }\n}\n"},
	{confedit.JSON, `{"s": {"old": 1}, "n": 1.50}`, `{"s": {"new": {"args": ["-i", "a b"]}}, "n": 1.50}`},
	{confedit.JSON, `{"s": {"old": 1, "b": 2, "old": 3}}`, `{"s": { "b": 2, "new": {"args": ["-i", "a b"]}}}`},
	{
		confedit.JSON, "// top\n{\n\t\"s\": {\n\t\t// above\n\t\t\"old\": {\n\t\t\t\"a\": 1 // inside\n\t\t},\n\t\t\"b\": 2 // beside\n\t}\n} // end",
		"// top\n{\n\t\"s\": {\n\t\t// above\n\t\t\"b\": 2, // beside\n\t\t\"new\": {\n\t\t\t\"args\": [\n\t\t\t\t\"-i\",\n\t\t\t\t\"a b\"\n\t\t\t]\n\t\t}\n\t}\n} // end",
	},
	{confedit.JSON, "{\n \"s\": {\n  \"old\": 1,\n },\n}", "{\n \"s\": {\n  \"new\": {\n   \"args\": [\n    \"-i\",\n    \"a b\"\n   ]\n  },\n },\n}"},
	{confedit.JSON, "{\n \"s\": {}\n}", "{\n \"s\": {\n  \"new\": {\n   \"args\": [\n    \"-i\",\n    \"a b\"\n   ]\n  }\n }\n}"},
	{confedit.JSON, `{"s": []}`, ""},
	{confedit.YAML, "# only this", "# only this\ns:\n  new:\n    args: [-i, \"a b\"]\n"},
	{confedit.YAML, "s: # none\n  # b: 1\nt: 1\n", "s: # none\n  new:\n    args: [-i, \"a b\"]\n  # b: 1\nt: 1\n"},
	{confedit.YAML, "s: {} # none\n", "s: # none\n  new:\n    args: [-i, \"a b\"]\n"},
	{
		confedit.YAML, "s:\n    # above\n    old:\n        args:\n        - a\n# margin\n        # inside\n\n    # of b\n    b: |\n      # text\n\n# of t\nt: 010\n",
		"s:\n    # above\n\n    # of b\n    b: |\n      # text\n    new:\n      args: [-i, \"a b\"]\n\n# of t\nt: 010\n",
	},
	{confedit.YAML, "s: {é: it's, old: {a: \"},\", b: 'x''}'}} # flow\n", "s: {é: it's, new: {args: [-i, \"a b\"]}} # flow\n"},
	{confedit.YAML, `{"s": {"old": 1}}`, `{"s": {"new": {"args": ["-i", "a b"]}}}`},
	{confedit.YAML, "s:\n  old: &a 1\nt: *a\n", ""},
	{confedit.YAML, "s: &a\n  old: 1\nt: *a\n", ""},
	{
		confedit.TOML, "a = 1\n\n[s.old]\nb = [\n  1, # inside\n]\n\n# of t\n[t]\nc = 2\n\n[s.\"old\".env]\nd = 3\n",
		"a = 1\n\n# of t\n[t]\nc = 2\n\n[s.new]\nargs = [\"-i\", \"a b\"]\n",
	},
	{confedit.TOML, "[s]\nold = {a = 1}\nb.c = 2", "[s]\nb.c = 2\n\n[s.new]\nargs = [\"-i\", \"a b\"]\n"},
	{confedit.TOML, "s = {old = {a = 1}}\n", ""},
}

func TestEdits(t *testing.T) {
	utf16 := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	}
	for _, c := range cases {
		savings := []func(string) string{strings.Clone, strings.NewReplacer("\n", "\r\n").Replace, strings.NewReplacer("\n", "\r").Replace, utf16, func(text string) string { return "\uFEFF" + text }}
		if !strings.Contains(c.before, "\n") {
			savings = savings[:1]
		}
		for _, saved := range savings {
			d, err := confedit.Parse(c.format, []byte(saved(c.before)))
			if err != nil {
				t.Fatalf("%q: %v", saved(c.before), err)
			}
			if err = d.Set(newPath, value); err == nil {
				err = d.Delete(oldPath)
			}
			if got := string(d.Bytes()); (err != nil) != (c.after == "") || err == nil && got != saved(c.after) {
				t.Errorf("%q became\n%q, not\n%q: %v", saved(c.before), got, saved(c.after), err)
			}
		}
	}
}

func TestCopyKeepsComments(t *testing.T) {
	for _, c := range cases {
		if !strings.Contains(c.before, "inside") {
			continue
		}
		from, _ := confedit.Parse(c.format, []byte(c.before))
		d, _ := confedit.Parse(c.format, []byte(c.after))
		if err := d.Copy(from, oldPath); err != nil || !bytes.Contains(d.Bytes(), []byte(" inside\n")) {
			t.Errorf("got %q: %v", d.Bytes(), err)
		}
	}
}

// Whatever the file, an edit changes one member or nothing, and can be reversed.
func FuzzEdit(f *testing.F) {
	for _, c := range cases {
		f.Add(uint8(c.format), []byte(c.before), "new")
		f.Add(uint8(c.format), []byte(c.after), "no: #\"")
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte, name string) {
		format, path := confedit.Format(kind%3), []string{"s", strings.ToValidUTF8(name, "")}
		original, err := confedit.Parse(format, data)
		if err != nil {
			return
		}
		d, _ := confedit.Parse(format, data)
		step := func(edit func() error, path []string, want json.RawMessage) {
			before := d.Bytes()
			if edit() != nil {
				if !bytes.Equal(d.Bytes(), before) {
					t.Fatalf("a refused edit changed %q to %q", before, d.Bytes())
				}
				return
			}
			again, err := confedit.Parse(format, d.Bytes())
			if err != nil || !confedit.Equal(again.Get(path...), want) || !confedit.Equal(again.Get("t"), original.Get("t")) {
				t.Fatalf("%q became %q: %v", before, d.Bytes(), err)
			}
		}
		step(func() error { return d.Set(path, value) }, path, value)
		step(func() error { return d.Delete(oldPath) }, oldPath, nil)
		if old := original.Get(oldPath...); old != nil {
			step(func() error { return d.Copy(original, oldPath) }, oldPath, old)
		}
	})
}
