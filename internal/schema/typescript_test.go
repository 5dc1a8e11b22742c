package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/schema"
)

func TestTypeScript(t *testing.T) {
	for _, c := range [][2]string{
		{`true`, `unknown`},
		{`{"type":"object","additionalProperties":false}`, `{}`},
		{`{"type":"array","items":{"type":["integer","number","null"]}}`, `(number | null)[]`},
		{`{"additionalProperties":{"type":"boolean"},"type":"object"}`, `Record<string, boolean>`},
		{`{"properties":{"id":{"type":"string","description":"Its */ id. More."},"x-y":{"enum":["a",1],"default":"a"}},"required":["id"]}`,
			`{id: string /* Its * / id. */; "x-y"?: "a" | 1 /* Default "a" */}`},
		{`{"allOf":[{"properties":{"a":{"const":1}}},{"oneOf":[{"type":"string"},{"type":"null"}]}]}`, `{a?: 1} & (string | null)`},
		{`{"$ref":"#/$defs/node","$defs":{"node":{"properties":{"next":{"$ref":"#/$defs/node"},"lost":{"$ref":"#/nowhere"}}}}}`, `{next?: unknown; lost?: unknown}`},
	} {
		if got := schema.TypeScript([]byte(c[0]), true); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestTypeScriptOfReferencesThatMultiply(t *testing.T) {
	var defs, properties []string
	for i := range 40 {
		properties = append(properties, fmt.Sprintf(`"p%d":{"$ref":"#/$defs/NEXT"}`, i))
	}
	for i := range 9 {
		defs = append(defs, fmt.Sprintf(`"%d":{"properties":{%s}}`, i, strings.ReplaceAll(strings.Join(properties, ","), "NEXT", fmt.Sprint(i+1))))
	}
	got := schema.TypeScript([]byte(`{"$ref":"#/$defs/0","$defs":{`+strings.Join(defs, ",")+`}}`), false)
	if !strings.HasSuffix(got, "; p39?: object}") {
		t.Errorf("got %.300s", got)
	}
}
