package credential

import (
	"strings"
	"testing"
)

func TestEntriesOfOneURLHaveALoginEach(t *testing.T) {
	f := setUp(t)
	for _, step := range []struct{ entry, token, want string }{ // want has the tokens of the URL, of a and of b
		{"a", "ann", "ann,ann,"},
		{"b", "bob", ",ann,bob"},
		{"", "any", "any,ann,bob"},
		{"a", "", "any,any,bob"},
		{"", "", "bob,,bob"},
	} {
		var err error
		if step.token == "" {
			_, err = Logout(t.Context(), f.address, step.entry)
		} else {
			_, err = SaveToken(t.Context(), f.address, step.entry, step.token)
		}
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, entry := range []string{"", "a", "b"} {
			g, err := storeFor(f.address, entry).inUse().load(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, g.AccessToken)
		}
		if strings.Join(got, ",") != step.want {
			t.Fatalf("after %+v the tokens are %q", step, got)
		}
	}
}
