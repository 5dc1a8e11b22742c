package names_test

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/names"
)

// The expected values are those of Python 3.11's fnmatchcase.
func TestMatchesAsPythonDoes(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"*cli", "service_nornir__task_cli", true},
		{"*cli", "cli2", false},
		{"*", "a/b\n", true},
		{"a?c", "a/c", true},
		{"a?c", "aéc", true},
		{"A*", "a", false},
		{"[!a-c]x", "dx", true},
		{"[!a-c]x", "bx", false},
		{"[^a]", "^", true},
		{"[^a]", "b", false},
		{"[]]", "]", true},
		{"[!]]", "a", true},
		{"[a-]", "-", true},
		{"[z-a]", "m", false},
		{"[!z-a]", "m", true},
		{"[ab", "[ab", true},
		{"[]", "[]", true},
		{"[!]", "[!]", true},
		{"a\\*", "a\\b", true},
		{"{a,b}", "a", false},
		{"*a*a*a*a*a*b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", false},
		{"", "", true},
		{"?", "", false},
	} {
		if got := names.Match(c.pattern, c.name); got != c.want {
			t.Errorf("Match(%q, %q) = %v", c.pattern, c.name, got)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add("[!a-", "b")
	f.Add("a*[]]?", "ab]c")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if names.Match(pattern, name) && !names.Match("*"+pattern, "x"+name) {
			t.Errorf("%q matches %q, but not after a star", pattern, name)
		}
		if quoted := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(name); !names.Match(quoted, name) {
			t.Errorf("%q does not match %q", quoted, name)
		}
	})
}
