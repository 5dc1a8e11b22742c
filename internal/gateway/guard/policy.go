package guard

import (
	"slices"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A target is what a request names, as rules see it.
type target struct {
	Service string
	// Names are those that a rule may call it by: its own, and that of the
	// tool that a prompt belongs to or the template that a URI fills in.
	Names []string
	// Tool is the tool itself or a prompt's owner. It may be nil.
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
		t.Tool = catalog.Tool(name)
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

// In reports whether any spelling of the target is in a scope.
func (t target) In(s *inventory.Scope) bool {
	return s.Covers(t.Service, t.Names...) || slices.ContainsFunc(t.plain, func(names []string) bool { return s.Covers(t.Service, names...) })
}

// decidePolicy returns the first rule that matches, or nil, which allows. Of a URI
// with several spellings it takes the strictest decision.
func decidePolicy(rules []inventory.PolicyRule, c service.Caller, t target) *inventory.PolicyRule {
	first := func(names []string) *inventory.PolicyRule {
		for i := range rules {
			if r := &rules[i]; r.Includes(c) && r.Covers(t.Service, names...) {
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
