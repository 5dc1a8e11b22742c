package schema

import "testing"

func TestFill(t *testing.T) {
	for _, c := range []struct{ schema, value, want string }{
		{`{"allOf":[{"$ref":"#/x"}],"x":{"properties":{"a":{"default":1},"b":{"default":null}}}}`, `{}`, `{"a":1}`},
		{`{"properties":{"l":{"items":{"properties":{"a":{"default":1}}}}}}`, `{"l":[{},{"a":null}]}`, `{"l":[{"a":1},{"a":null}]}`},
		{`{"properties":{"o":{"anyOf":[{"properties":{"a":{"default":1}}},{"type":"null"}]}}}`, `{"o":{}}`, `{"o":{"a":1}}`},
		{`{"oneOf":[{"properties":{"a":{"default":1}}},{"properties":{"b":{"default":2}}}]}`, `{}`, `{}`},
		{`{"properties":{"self":{"$ref":"#","default":{}}}}`, `{}`, `{"self":{"self":{}}}`},
	} {
		if got := NewOutline([]byte(c.schema)).Fill([]byte(c.value)); string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.schema, got, c.want)
		}
	}
}

func TestRemovingAPropertyBehindAReferenceLeavesItsOtherUses(t *testing.T) {
	const node = `{"properties":{"owner":{},"next":{"$ref":"#/$defs/n"}},"required":["owner"]}`
	edited := EditProperty([]byte(`{"$ref":"#/$defs/n","$defs":{"n":`+node+`}}`), "owner", PropertyEdit{Remove: true})
	outline := NewOutline(edited)
	if outline.Declares("owner") || outline.Missing(nil) != nil || !outline.Property("next").Declares("owner") {
		t.Errorf("got %s", edited)
	}
}
