package modelapi

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

const maxName = 64

// A NameRule says which names an API takes: up to 64 letters, digits and
// underscores, and what it adds to that.
type NameRule struct {
	// Extra holds the other characters that are allowed.
	Extra string
	// LetterFirst requires a letter or an underscore at the start.
	LetterFirst bool
	// FoldCase makes names that differ only in case the same.
	FoldCase bool
}

// Assign gives each name a legal one, distinct from the rest and from taken.
// A name that is legal stays, whatever its place in the list.
func (r NameRule) Assign(names, taken []string) []string {
	used := map[string]bool{}
	key := func(name string) string {
		if r.FoldCase {
			return strings.ToLower(name)
		}
		return name
	}
	for _, name := range taken {
		used[key(name)] = true
	}
	assigned := make([]string, len(names))
	for i, name := range names {
		if r.Sanitize(name) == name && len(name) <= maxName && !used[key(name)] {
			assigned[i], used[key(name)] = name, true
		}
	}
	for i, name := range names {
		if assigned[i] == "" {
			assigned[i] = r.free(name, func(candidate string) bool { return used[key(candidate)] })
			used[key(assigned[i])] = true
		}
	}
	return assigned
}

// free sanitizes a name, and ends it with a hash if it is too long or taken.
func (r NameRule) free(name string, taken func(string) bool) string {
	sanitized := r.Sanitize(name)
	candidate := sanitized
	for attempt := 0; len(candidate) > maxName || taken(candidate); attempt++ {
		sum := sha256.Sum256(fmt.Append(nil, name, attempt))
		suffix := fmt.Sprintf("_%x", sum[:4])
		candidate = sanitized[:min(len(sanitized), maxName-len(suffix))] + suffix
	}
	return candidate
}

// Sanitize replaces the characters that the rule forbids, and does not shorten.
func (r NameRule) Sanitize(name string) string {
	letter := func(c rune) bool { return c == '_' || ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z') }
	name = strings.Map(func(c rune) rune {
		if letter(c) || ('0' <= c && c <= '9') || strings.ContainsRune(r.Extra, c) {
			return c
		}
		return '_'
	}, name)
	if name == "" || (r.LetterFirst && !letter(rune(name[0]))) {
		return "_" + name
	}
	return name
}
