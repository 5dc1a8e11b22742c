package modelapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
)

// An API that checks schemas refuses the whole request for one such keyword.
func TestMalformedKeywordsAreDropped(t *testing.T) {
	const sound = `"examples":[1],"minLength":2.0,"multipleOf":0.5,"uniqueItems":false,"dependentRequired":{"a":["b"]}`
	for property, want := range map[string]string{
		sound: sound,
		`"examples":{"one":{"value":1}},"deprecated":"true","readOnly":1,"writeOnly":null,"uniqueItems":"yes"`: "",
		`"minLength":-1,"maxItems":1.5,"minProperties":"1","maxContains":true,"multipleOf":0`:                  "",
		`"contentEncoding":1,"contentMediaType":[],"dependentRequired":["a"],"dependentSchemas":1`:             "",
	} {
		got := modelapi.NewSchema([]byte(`{"properties":{"p":{`+property+`}}}`), modelapi.NameRule{}).JSON()
		if want := `{"type":"object","properties":{"p":{` + want + `}}}`; string(got) != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestManyTargetsOfOneNameStayApart(t *testing.T) {
	const n = 2000
	var properties []string
	for i := range n {
		properties = append(properties, fmt.Sprintf(`"a%d":{"items":{"const":%[1]d}},"b%[1]d":{"$ref":"#/properties/a%[1]d/items"}`, i))
	}
	input := []byte(`{"properties":{` + strings.Join(properties, ",") + `}}`)
	var root rawjson.Object
	allocations := testing.AllocsPerRun(1, func() { root, _ = rawjson.Parse(modelapi.NewSchema(input, modelapi.NameRule{}).JSON()) })
	if allocations > 500*n {
		t.Errorf("%.0f allocations for each reference", allocations/n)
	}
	ref := root.Object("properties").Object("b1234").Text("$ref")
	if target := root.Object("$defs").Get(strings.TrimPrefix(ref, "#/$defs/")); len(root.Object("$defs")) != n || string(target) != `{"const":1234}` {
		t.Errorf("%s leads to %s", ref, target)
	}
}
