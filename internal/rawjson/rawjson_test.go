package rawjson_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/rawjson"
)

func TestEditsKeepOrderAndNumbers(t *testing.T) {
	o, err := rawjson.Parse([]byte(` {"z": 9007199254740993, "\u0061":{"y":1.10,"x":2}, "gone":null} `))
	if err != nil {
		t.Fatal(err)
	}
	got := o.Without("gone").With("z", o.Get("z")).With("new", rawjson.Quote("<\n>")).JSON()
	if want := `{"z":9007199254740993,"a":{"y":1.10,"x":2},"new":"<\n>"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if o.Get("gone") == nil || o.Get("new") != nil {
		t.Errorf("an edit changed the original: %s", o.JSON())
	}
}

func TestParseIntoSplitsBothLevels(t *testing.T) {
	outer, inner, err := rawjson.ParseInto([]byte(`{"id":1,"result" : {"a":[1]} }`), "params", "result")
	if err != nil || string(outer.Get("result")) != `{"a":[1]}` || string(inner.Get("a")) != "[1]" {
		t.Errorf("got %s and %s, %v", outer.JSON(), inner.JSON(), err)
	}
}

func TestCheckRefusesAmbiguousJSON(t *testing.T) {
	for _, text := range []string{``, `{"a":{"b":1,"\u0062":2}}`, "\"\xff\"", `{} {}`, `[[[[],[]],{"a":1,"a":1}]]`} {
		if rawjson.Check([]byte(text), 4) == nil {
			t.Errorf("accepted %q", text)
		}
	}
	nested := func(n int) []byte { return []byte(`["{",` + strings.Repeat("[", n-1) + strings.Repeat("]", n)) }
	if err := rawjson.Check(nested(200), 200); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	var deep *rawjson.DepthError
	if err := rawjson.Check(nested(201), 200); !errors.As(err, &deep) {
		t.Errorf("past the limit: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{}`, `{"a":1,"a":2}`, `{"result":{"b":[}}`, `{"result":{"":"\ud800"}}`, `[1]`, `{"a":1}x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		outer, inner, err := rawjson.ParseInto(data, "result", "")
		if err == nil && (!json.Valid(data) || !json.Valid(outer.JSON()) || !json.Valid(inner.JSON())) {
			t.Errorf("%q became %s and %s", data, outer.JSON(), inner.JSON())
		}
		if err != nil && rawjson.IsObject(data) && rawjson.Check(data, 200) == nil {
			t.Errorf("refused %q: %v", data, err)
		}
	})
}
