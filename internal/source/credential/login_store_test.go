package credential

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/textfile"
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

func TestStoredFormatOfAnEntrysLogin(t *testing.T) {
	setUp(t)
	const address, entry = "https://mcp.example/mcp", "/project/.cursor/mcp.json#tickets"
	const name = "b1b747a21dbf8cf489c9454f642df5eb-c3619b7492b89dae7458de1a27785777.json" // which is part of the format
	data, err := os.ReadFile("testdata/login-entry-v1.json")
	if err := errors.Join(err, textfile.Replace(filepath.Join(filepath.Dir(storeFor(address, "").path), name), data, false)); err != nil {
		t.Fatal(err)
	}
	for asker, want := range map[string]string{entry: "a r c", "": "a r c", entry + "2": "  "} {
		g, err := storeFor(address, asker).inUse().load(t.Context())
		if got := g.AccessToken + " " + g.RefreshToken + " " + g.ClientID; err != nil || got != want {
			t.Errorf("%q gets %q, %v", asker, got, err)
		}
	}
}
