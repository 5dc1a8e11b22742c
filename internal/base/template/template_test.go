package template

import (
	"strings"
	"testing"
)

func TestFill(t *testing.T) {
	for text, want := range map[string]string{
		"{a}":                 "<{b}>",
		"--x={a}{a-2}.":       "--x=<{b}><{b}>.",
		"{{a}}":               "{a}",
		"{{{end}}}":           "{{end}}",
		`{"k":{a}}`:           `{"k":<{b}>}`,
		"{{.Name}} {} {1} {a": "{{.Name}} {} {1} {a",
		"{print $1}":          "{print $1}",
	} {
		if got := Parse(text).Fill(func(string) string { return "<{b}>" }); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"{a}{b}", "{{a}}", "{{a}", "é{_}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Parse(text).Fill(func(name string) string { return "{" + name + "}" })
		bare := strings.NewReplacer("{", "", "}", "")
		if bare.Replace(got) != bare.Replace(text) || !strings.Contains(text, "{{") && got != text {
			t.Errorf("%q became %q", text, got)
		}
	})
}
