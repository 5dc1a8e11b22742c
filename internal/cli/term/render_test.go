package term_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/cli/term"
)

func TestYAMLReadsBackTheSame(t *testing.T) {
	const value = `{"z":[12345678901234567890,1.50,null,true],"text":["1","true","no","null","","a: b"," x\ny\n"],"none":{},"7":[]}`
	text, err := term.YAML([]byte(value))
	if err != nil {
		t.Fatal(err)
	}
	if back, err := yamljson.Convert([]byte(text), 10); err != nil || string(back) != value {
		t.Errorf("%s\ncame back as %s, %v", text, back, err)
	}
}

func TestLayouts(t *testing.T) {
	const value = `{"a":[{"x":1,"y":["p","q"]},{"worker":"other"}],"b":"two\nlines"}`
	for _, c := range [][2]string{
		{term.Outline([]byte(value)), "a:\n  - x: 1\n    y:\n      - p\n      - q\n  - worker: other\nb:\n  two\n  lines\n"},
		{term.Table([]byte(value), "worker"), "WORKER  X  Y     .WORKER  VALUE\na       1  p, q\na                other\nb                         two lines\n"},
		{term.Table([]byte(`{"t":{"n":1}}`), ""), "NAME  N\nt     1\n"},
		{term.Table([]byte(`[]`), ""), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("got\n%s\nwant\n%s", c[0], c[1])
		}
	}
}

func FuzzYAML(f *testing.F) {
	f.Add("a: b\n- 1", "0o7")
	f.Fuzz(func(t *testing.T, name, text string) {
		want := map[string][]string{strings.ToValidUTF8(name, ""): {strings.ToValidUTF8(text, "")}}
		value, _ := json.Marshal(want)
		out, err := term.YAML(value)
		var got map[string][]string
		if err := errors.Join(err, yaml.Unmarshal([]byte(out), &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s became %q, which reads as %q: %v", value, out, got, err)
		}
	})
}
