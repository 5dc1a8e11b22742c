package guard

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/guardrail"
)

// maxReadings bounds the bytes of a URI's readings together.
const maxReadings = 4 << 20

var errUnclear = errors.New("it is long, and servers may read it in several ways: shorten it")

// plainURIs returns what servers may tidy a URI into. They differ in which
// steps they take before they resolve its dots, and so in what a .. removes.
func plainURIs(uri string) ([]string, error) {
	readings := []string{uri}
	if at := strings.IndexAny(uri, "?#"); at >= 0 {
		if readings[0] = uri[:at]; strings.Contains(guardrail.DecodeURI(uri[at:]), "..") {
			readings = append(readings, uri)
		}
	}
	for _, step := range []func(string) string{dropSpace, forwardSlashes, resolveDots, guardrail.DecodeURI, forwardSlashes} {
		for _, before := range readings {
			if after := step(before); !slices.Contains(readings, after) {
				if readings = append(readings, after); len(readings)*len(uri) > maxReadings {
					return nil, errUnclear
				}
			}
		}
	}
	var plain []string
	for _, reading := range readings {
		plain = append(plain, clean(reading)...)
	}
	slices.Sort(plain)
	return slices.Compact(plain), nil
}

func dropSpace(uri string) string {
	return strings.NewReplacer("\t", "", "\n", "", "\r", "").Replace(strings.TrimSpace(uri))
}

func forwardSlashes(uri string) string { return strings.ReplaceAll(uri, `\`, "/") }

// split returns a URI's scheme and host, and its path without the first slash.
func split(uri string) (origin, file string, hasPath bool) {
	scheme, rest, ok := strings.Cut(uri, "://")
	if !ok {
		return uri, "", false
	}
	host, file, hasPath := strings.Cut(rest, "/")
	return strings.ToLower(scheme + "://" + host), file, hasPath
}

// resolveDots does as a URL parser does, to which an empty segment counts and
// an escaped slash is part of a name.
func resolveDots(uri string) string {
	origin, file, hasPath := split(uri)
	if !hasPath {
		return uri
	}
	var kept []string
	folder := false
	for segment := range strings.SplitSeq(file, "/") {
		dots := guardrail.DecodeURI(segment)
		if folder = dots == "." || dots == ".."; !folder {
			kept = append(kept, segment)
		} else if dots == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
	}
	if folder {
		kept = append(kept, "")
	}
	return origin + "/" + strings.Join(kept, "/")
}

// clean does as a file system does. A folder comes with and without its last slash.
func clean(uri string) []string {
	origin, file, hasPath := split(uri)
	if !hasPath {
		return []string{origin}
	}
	plain := origin + path.Clean("/"+file)
	if _, last := path.Split(file); last == "" || last == "." || last == ".." {
		return []string{plain, strings.TrimSuffix(plain, "/") + "/"}
	}
	return []string{plain}
}
