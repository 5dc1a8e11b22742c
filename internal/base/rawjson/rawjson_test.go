package rawjson_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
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

func FuzzGrammar(f *testing.F) {
	for _, seed := range []string{
		`{"a" : [1, -0.5e+3, true, false, null, {}, [ ], {"b":{"c":"\u00e9\n\\ long enough for a word"}}]}`,
		`01`, `1.`, `-`, `1e`, `.5`, `+1`, `tru`, `nulll`, `"\x"`, `"\u12g4"`, "\"a raw\ttab in a word\"", "\"\xa2\xdc\x9f high bytes\"", `"open`,
		`[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a"}`, `{a:1}`, `[}`, `{"a":1]`, `[[]`, `]`, "\v1", `1,2`, ``,
		strings.Repeat(`[{"a":`, 31) + "[1]" + strings.Repeat("}]", 31), strings.Repeat(`[{"a":`, 40) + "1" + strings.Repeat("}]", 40), strings.Repeat("[", 70) + strings.Repeat("]", 69),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		data := []byte("[" + string(value) + "]")
		var want []json.RawMessage
		wantErr := json.Unmarshal(data, &want)
		got, err := rawjson.Elements(data)
		if (err == nil) != (wantErr == nil) || (err == nil && !reflect.DeepEqual(append(got, nil), append(want, nil))) {
			t.Errorf("%q: got %q, %v; want %q, %v", data, got, err, want, wantErr)
		}
	})
}
