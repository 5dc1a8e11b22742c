package search

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzTerms checks that a text's terms do not depend on the words beside it, or on
// what the analyzer has met before. If they did, a query would miss its own words.
func FuzzTerms(f *testing.F) {
	f.Add("getHTTPStatus of OAuth2", "Status GitHub's")
	f.Add("天気予報ー Ｃａｆé", "\u0301ǅİ\xff 한국어abc")
	f.Add("\xf5é", "0")
	f.Fuzz(func(t *testing.T, first, second string) {
		if 3*(len(first)+len(second)+1) > maxText {
			return
		}
		spell := func(a *analyzer, text string) (spellings []string) {
			for _, term := range a.terms(nil, text, true) {
				spellings = append(spellings, a.spellings[term])
			}
			return spellings
		}
		used := newAnalyzer(0)
		spell(used, strings.ToUpper(second+first))
		apart := slices.Concat(spell(newAnalyzer(0), first), spell(newAnalyzer(0), second))
		if together := spell(used, first+" "+second); !slices.Equal(together, apart) {
			t.Errorf("together they give %q, and apart %q", together, apart)
		}
		if slices.ContainsFunc(apart, func(s string) bool { return s == "" || !utf8.ValidString(s) }) {
			t.Errorf("got %q", apart)
		}
	})
}
