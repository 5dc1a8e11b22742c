package term_test

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/service"
)

func TestFieldIsAskedUntilItFits(t *testing.T) {
	for _, c := range []struct{ field, typed, shown, want string }{
		{`{"type":"integer","minimum":1,"maximum":9}`, "0\n10\n9\n", "Try again", "9"},
		{`{"type":"string","minLength":2}`, "é\nné\n", "Try again", `"né"`},
		{`{"type":"string","oneOf":[{"const":"a"},{"const":"b"}]}`, "c\nb\n", "(a/b)", `"b"`},
		{`{"type":"array","maxItems":2,"items":{"type":"string","enum":["a","b","c"]}}`, "a,d\na,b,c\na, c\n", "(any of a, b, c)", `["a","c"]`},
		{`{"type":"array","items":{"anyOf":[{"const":"a"},{"const":"b"}]}}`, "c\nb\n", "(any of a, b)", `["b"]`},
		{`{"type":"string","oneOf":[{"const":"h1","title":"Otter"}]}`, "h1\n", "h1: Otter", `"h1"`},
		{`{"type":"string","format":"date"}`, "2026-01-31\n", "(date)", `"2026-01-31"`},
		{`{"type":"number","minimum":"low"}`, "1.5\n", "(number)", "1.5"},
	} {
		var screen strings.Builder
		person := term.PersonAt(term.IO{In: strings.NewReader(c.typed), Err: &screen})
		answer, err := person.Ask(t.Context(), service.Question{Method: service.Elicit, Params: []byte(`{"requestedSchema":{"properties":{"x":` + c.field + `}}}`)})
		if string(answer) != `{"action":"accept","content":{"x":`+c.want+`}}` || !strings.Contains(screen.String(), c.shown) {
			t.Errorf("%s gives %s, %v, after:\n%s", c.field, answer, err, &screen)
		}
	}
}
