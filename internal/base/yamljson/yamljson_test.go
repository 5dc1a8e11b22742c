package yamljson

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func TestConvert(t *testing.T) {
	for text, want := range map[string]string{
		"":                                       `null`,
		"z: 1\na: [x, {m: ~}]\n200: ok":          `{"z":1,"a":["x",{"m":null}],"200":"ok"}`,
		"[9223372036854775809, 0.10, 1e400]":     `[9223372036854775809, 0.10, 1e400]`,
		"- 99999999999999999999999\n- 0.10":      `[99999999999999999999999,0.10]`,
		"[+1, .5, -1., 0x1F, 0o17, 007, 1E+3]":   `[1,0.5,-1,31,15,7,1E+3]`,
		"[yes, 2026-01-01, .inf, 1.2.3, 1e, +]":  `["yes","2026-01-01",".inf","1.2.3","1e","+"]`,
		"['1', !!str 2, !!int '3', True, '']":    `["1","2",3,true,""]`,
		"a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}":  `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`,
		"---\ntext: |\n  one\n  two\n---\n# end": `{"text":"one\ntwo\n"}`,
	} {
		if got, err := Convert([]byte(text), 10); err != nil || string(got) != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestConvertRefuses(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 9; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for text, want := range map[string]string{
		"a: 1\nb: 2\na: 3":                   `line 3: the key "a" is already set on line 1`,
		`{"a": 1, "a": 2}`:                   `already set`,
		"```yaml\na: 1":                      "remove the ```",
		"a:\u00a01\nb: 2":                    "no-break spaces",
		"a: 1\n---\nb: 2":                    "line 2: a second YAML document",
		"a:\n\tb: 1":                         "indent with spaces",
		"a: {b: ${C}}":                       `put quotes around "${VAR}"`,
		"a: 1\nb: *":                         `line 2: not valid YAML: * starts an alias`,
		`a: "\s"`:                            "single quotes",
		`a: "b" in c`:                        "the whole value in 'single quotes'",
		`a: !b("c")`:                         "the whole value in 'single quotes'",
		"a: {{ env.B }}":                     "a key must be text",
		"{\n// note\n\"a\": 1}":              "line 2: JSON has no comments",
		"a: &x [*x]":                         "inside its own anchor",
		"[[[[[[[[[[[1]]]]]]]]]]]":            "deeper than 10",
		"- &x [[[[[[1]]]]]]\n- [[[[[*x]]]]]": "line 2: nested deeper than 10",
		strings.Repeat("[", 1<<20):           "depth",
		bomb.String():                        "aliases expand",
	} {
		if _, err := Convert([]byte(text), 10); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add("a: &x {p: [1, .5, 0x1F]}\nb: {<<: [*x], q: !!str 3}")
	f.Add("? [a]\n: -0e-0")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Convert([]byte(text), 20); err == nil && rawjson.Check(got, 20) != nil {
			t.Errorf("Convert(%q) = %s", text, got)
		}
	})
}
