// Package names matches, splits and suggests names.
package names

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// These bound the work that one wrong name can cause.
const (
	maxLength   = 256
	maxCompared = 64
)

// Closest returns up to three known names that resemble name, best first.
func Closest(name string, known []string) []string {
	if name == "" || len(name) > maxLength {
		return nil
	}
	name = strings.ToLower(name)
	var matches []match
	for _, m := range shortlist(name, known) {
		lower := strings.ToLower(known[m.at])
		m.distance = levenshtein.ComputeDistance(name, lower)
		if resembles(name, lower, m.distance) {
			matches = append(matches, m)
		}
	}
	slices.SortFunc(matches, closer)
	var names []string
	for _, m := range matches[:min(3, len(matches))] {
		names = append(names, known[m.at])
	}
	return names
}

// A match is a position among the known names.
type match struct{ at, distance int }

func closer(a, b match) int {
	return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.at, b.at))
}

func resembles(name, other string, distance int) bool {
	near := distance <= max(2, min(len(name), len(other))*2/5) && distance < len(name)
	return near || len(name) >= 3 && strings.Contains(other, name)
}

// shortlist picks the names worth an edit distance, which takes quadratic time.
// It ranks a long list by the pairs of adjacent bytes that differ, in linear time.
func shortlist(name string, known []string) []match {
	var pairs [1 << 12]byte
	pair := func(text string, i int) int { return (int(text[i]|0x20)<<6 ^ int(text[i+1]|0x20)) & (len(pairs) - 1) }
	for i := range len(name) - 1 {
		pairs[pair(name, i)] = 1
	}
	var matches []match
	for at, other := range known {
		if len(other) > maxLength {
			continue
		}
		shared := 0
		for i := range len(other) - 1 {
			shared += int(pairs[pair(other, i)])
		}
		matches = append(matches, match{at, len(name) + len(other) - 2*min(shared, len(name))})
	}
	if len(matches) > maxCompared {
		slices.SortFunc(matches, closer)
		matches = matches[:maxCompared]
	}
	return matches
}

// Hint is a sentence to end an error with, or "" if no name is close.
func Hint(name string, known []string) string {
	closest := Closest(name, known)
	if len(closest) == 0 {
		return ""
	}
	return ". Did you mean: " + strings.Join(closest, ", ") + "?"
}
