package names

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// This file finds the names that someone most likely meant.

// maxLength bounds the work that one wrong name can cause.
const maxLength = 256

// Closest returns up to three known names that resemble name, best first.
func Closest(name string, known []string) []string {
	if name == "" || len(name) > maxLength {
		return nil
	}
	type match struct {
		name     string
		distance int
	}
	var matches []match
	name = strings.ToLower(name)
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		if len(lower) > maxLength {
			continue
		}
		distance := levenshtein.ComputeDistance(name, lower)
		near := distance <= max(2, min(len(name), len(lower))*2/5) && distance < len(name)
		if near || (len(name) >= 3 && strings.Contains(lower, name)) {
			matches = append(matches, match{candidate, distance})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.distance, b.distance) })
	var names []string
	for _, m := range matches[:min(3, len(matches))] {
		names = append(names, m.name)
	}
	return names
}

// Hint is a sentence to end an error with, or "" if no name is close.
func Hint(name string, known []string) string {
	closest := Closest(name, known)
	if len(closest) == 0 {
		return ""
	}
	return ". Did you mean: " + strings.Join(closest, ", ") + "?"
}
