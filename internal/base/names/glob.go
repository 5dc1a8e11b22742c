package names

import (
	"slices"
	"strings"
)

// Match reports whether the whole name matches the pattern, as Python's
// fnmatch.fnmatchcase does, which NorFab's rules rely on: * and ? match any
// character, slashes too; [!a-c] negates a set; and an unclosed [ or a backslash
// is an ordinary character. It takes at most time proportional to the product of their lengths.
func Match(pattern, name string) bool {
	if pattern == "*" {
		return true
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return pattern == name
	}
	p, n := []rune(pattern), []rune(name)
	var pi, ni int
	star, starAt := -1, 0 // the last star, and where in the name its match ends
	for ni < len(n) {
		if pi < len(p) && p[pi] == '*' {
			star, starAt = pi, ni
			pi++
		} else if width, ok := matchOne(p[pi:], n[ni]); ok {
			pi, ni = pi+width, ni+1
		} else if star >= 0 {
			starAt++
			pi, ni = star+1, starAt
		} else {
			return false
		}
	}
	return strings.Trim(string(p[pi:]), "*") == ""
}

// MatchAny reports whether the name matches one of the patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, name) })
}

// matchOne matches a character against the first element of a pattern.
func matchOne(p []rune, c rune) (width int, ok bool) {
	if len(p) == 0 {
		return 0, false
	}
	if p[0] != '[' {
		return 1, p[0] == '?' || p[0] == c
	}
	start := 1
	negated := len(p) > 1 && p[1] == '!'
	if negated {
		start++
	}
	// A ] that comes first is a member of the set.
	length := slices.Index(p[min(start+1, len(p)):], ']') + 1
	if length == 0 {
		return 1, c == '['
	}
	return start + length + 1, inSet(p[start:start+length], c) != negated
}

func inSet(set []rune, c rune) bool {
	for len(set) > 0 {
		low, high, width := set[0], set[0], 1
		if len(set) >= 3 && set[1] == '-' {
			high, width = set[2], 3
		}
		if low <= c && c <= high {
			return true
		}
		set = set[width:]
	}
	return false
}
