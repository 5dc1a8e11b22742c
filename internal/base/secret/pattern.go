package secret

import (
	"cmp"
	"regexp"
	"slices"
)

// Patterns are regular expressions for the forms of the secrets, longest first.
func (s Scrubber) Patterns() []string {
	forms := slices.SortedFunc(slices.Values(s.forms), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for i, form := range forms {
		forms[i] = regexp.QuoteMeta(form)
	}
	return forms
}
