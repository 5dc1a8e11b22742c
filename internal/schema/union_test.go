package schema

import (
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func TestUnionWidensOnlyEnums(t *testing.T) {
	def := func(input string) rawjson.Object {
		return rawjson.Object{{Name: "name", Value: rawjson.Quote("cli")}, {Name: "inputSchema", Value: []byte(input)}}
	}
	for _, test := range []struct {
		a, b, union string
		covers      bool
	}{
		{`{"properties":{"h":{"enum":["b"]}}}`, `{"properties":{"h":{"enum":["c","a"]}}}`, `{"properties":{"h":{"enum":["a","b","c"]}}}`, false},
		{`{"properties":{"default":{"items":{"enum":[2,1]}}}}`, `{"properties":{"default":{"items":{"enum":[2]}}}}`, `{"properties":{"default":{"items":{"enum":[1,2]}}}}`, true},
		{`{"anyOf":[{"enum":[{}]}]}`, `{"anyOf":[{"enum":[null]}]}`, `{"anyOf":[{"enum":[null,{}]}]}`, false},
		{`{"type":"object","enum":[1]}`, `{ "enum": [1], "type": "object" }`, `{"type":"object","enum":[1]}`, true},
		{`{"not":{"enum":[1,2]}}`, `{"not":{"enum":[1]}}`, "", false},
		{`{"default":{"enum":[1,2]}}`, `{"default":{"enum":[1]}}`, "", false},
		{`{"properties":{"h":{"enum":[1]}}}`, `{"properties":{"h":{}}}`, "", false},
		{`{"enum":[1],"title":"a"}`, `{"enum":[1],"title":"b"}`, "", false},
	} {
		union, ok := Union(def(test.a), def(test.b))
		if got := string(union.Get("inputSchema")); got != test.union || ok != (test.union != "") {
			t.Errorf("the union of %s and %s is %s, %t", test.a, test.b, got, ok)
		}
		if got := Covers(def(test.a), def(test.b)); got != test.covers {
			t.Errorf("%s covers %s: got %t", test.a, test.b, got)
		}
	}
}
