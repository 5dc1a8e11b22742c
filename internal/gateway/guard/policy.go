package guard

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A target is what a request names, as rules see it.
type target struct {
	Service string
	// Names are those that a rule may call it by: its own, a tool's original
	// one, and that of a prompt's tool or of the template that a URI fills in.
	Names []string
	// Tool is the tool itself or a prompt's owner, as the overrides show it. It may be nil.
	Tool *service.Tool
	// Unclear, if set, is why no rule can be trusted to cover it.
	Unclear error
	// Each of plain stands in for Names if a server tidies the URI before it reads it.
	plain [][]string
}

// locate finds a request's target in its service's catalog.
func locate(catalog *service.Catalog, method service.Method, svc, name string) target {
	t := target{Service: svc, Names: []string{name}}
	switch method {
	case service.CallTool:
		if t.Tool = catalog.Tool(name); t.Tool != nil && t.Tool.Original != "" {
			t.Names = t.Tool.Names()
		}
	case service.GetPrompt, service.Complete:
		if prompt := catalog.Prompt(name); prompt != nil && prompt.Tool != "" {
			t.Names, t.Tool = append(t.Names, prompt.Tool), catalog.Tool(prompt.Tool)
		}
	default:
		if catalog.Resource(name) != nil {
			break
		}
		t.Names = withTemplates(catalog, name)
		var readings []string
		readings, t.Unclear = plainURIs(name)
		for _, plain := range readings {
			if plain != name {
				t.plain = append(t.plain, withTemplates(catalog, plain))
			}
		}
	}
	return t
}

func withTemplates(catalog *service.Catalog, uri string) []string {
	return append([]string{uri}, catalog.TemplatesOf(uri)...)
}

// named reports whether a selector names any spelling of the target.
func (t *target) named(s *inventory.Selector) bool {
	return s.Names(t.Service, t.Names...) || slices.ContainsFunc(t.plain, func(names []string) bool { return s.Names(t.Service, names...) })
}

// In reports whether a selector picks the target.
func (t *target) In(s *inventory.Selector) bool { return t.named(s) && s.Describes(t.Tool) }

// decidePolicy returns the first rule that matches, or nil, which allows. Of a URI
// with several spellings it takes the strictest decision.
func decidePolicy(rules []inventory.PolicyRule, t *target, matches func(*inventory.PolicyRule) bool) *inventory.PolicyRule {
	first := func(names []string) *inventory.PolicyRule {
		for i := range rules {
			if r := &rules[i]; r.Covers(t.Service, t.Tool, names...) && matches(r) {
				return r
			}
		}
		return nil
	}
	rule := first(t.Names)
	for _, names := range t.plain {
		if other := first(names); strictness(other) > strictness(rule) {
			rule = other
		}
	}
	return rule
}

func strictness(r *inventory.PolicyRule) int {
	if r == nil {
		return 0
	}
	return slices.Index([]string{inventory.Allow, inventory.Approve, inventory.Reject}, r.Action)
}

// maxReadings bounds the bytes of a URI's readings together.
const maxReadings = 4 << 20

var errUnclear = errors.New("it is long, and servers may read it in several ways: shorten it")

// plainURIs returns what servers may tidy a URI into. They differ in which
// steps they take before they resolve its dots, and so in what a .. removes.
func plainURIs(uri string) ([]string, error) {
	readings := []string{uri}
	if at := strings.IndexAny(uri, "?#"); at >= 0 {
		readings[0] = uri[:at]
		if climbs(uri[at:]) {
			readings = append(readings, uri)
		}
	}
	for _, step := range []func(string) string{dropSpace, forwardSlashes, resolveDots, guardrail.DecodeURI, forwardSlashes} {
		for _, before := range readings {
			if after := step(before); !slices.Contains(readings, after) {
				readings = append(readings, after)
				if len(readings)*len(uri) > maxReadings {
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

// climbs reports whether a query or a fragment has a .. segment, for a server
// that takes it for part of the path.
func climbs(query string) bool {
	segments := strings.FieldsFunc(guardrail.DecodeURI(query), func(r rune) bool { return strings.ContainsRune(`/\?#`, r) })
	return slices.ContainsFunc(segments, func(segment string) bool { return strings.TrimSpace(segment) == ".." })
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
		folder = dots == "." || dots == ".."
		if !folder {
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
