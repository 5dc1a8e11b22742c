package template

import (
	"slices"
	"strings"
)

// This file keeps a caller's value within its segment of a URL's path.

// LeavesSegment reports whether an unescaped segment could name another path. It looks
// as those servers do that decode a segment, and drop what follows a
// semicolon, before they resolve its dots.
func LeavesSegment(segment string) bool {
	steps := strings.FieldsFunc(segment, func(r rune) bool { return r == '/' || r == '\\' })
	for i := range steps {
		steps[i], _, _ = strings.Cut(steps[i], ";")
	}
	return slices.Contains(steps, "..") || !slices.ContainsFunc(steps, func(step string) bool { return step != "." })
}
