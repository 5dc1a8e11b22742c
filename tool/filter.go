package tool

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
)

// A Filter selects tools, ignoring case. A tool passes if it has one of the
// Names and one of the Tags. A nil list accepts every tool, and an empty one
// none. Where several filters are given, a tool must pass them all.
type Filter struct {
	// Names are names with or without the app's prefix, or globs such as get_*.
	Names []string
	Tags  []string

	only map[string]bool // exact names, if not nil
}

// Only is the filter that selects the given tools of a manager and no others,
// such as those from [Manager.Search].
func Only(tools ...*Tool) Filter {
	only := make(map[string]bool, len(tools))
	for _, t := range tools {
		only[t.Name()] = true
	}
	return Filter{only: only}
}

func passes(filters []Filter, e *entry) bool {
	for _, f := range filters {
		if (f.only != nil && !f.only[e.spec.Name]) ||
			(f.Names != nil && !slices.ContainsFunc(f.Names, e.matches)) ||
			(f.Tags != nil && !slices.ContainsFunc(f.Tags, e.tagged)) {
			return false
		}
	}
	return true
}

// offers reports whether a model may use a tool. One that is only for the page
// of an MCP App is not a model's.
func offers(filters []Filter, e *entry) bool { return passes(filters, e) && e.spec.ForModel() }

// named reports whether a filter spells out the tool's name.
func named(filters []Filter, e *entry) bool {
	return slices.ContainsFunc(filters, func(f Filter) bool { return slices.Contains(f.Names, e.own) || slices.Contains(f.Names, e.spec.Name) })
}

func (e *entry) matches(pattern string) bool {
	pattern = strings.ToLower(pattern)
	return names.Match(pattern, strings.ToLower(e.spec.Name)) || names.Match(pattern, strings.ToLower(e.own))
}

func (e *entry) tagged(tag string) bool {
	return slices.ContainsFunc(e.spec.Tags, func(own string) bool { return strings.EqualFold(own, tag) })
}

// checkNames catches a misspelt name, which would quietly cost an agent a tool.
func checkNames(filters []Filter, entries []*entry) error {
	for _, f := range filters {
		if f.only != nil {
			return errors.New("tool.Only selects among a manager's tools: use a Filter with Names")
		}
		for _, name := range f.Names {
			if strings.ContainsAny(name, "*?[") || slices.ContainsFunc(entries, func(e *entry) bool { return e.matches(name) }) {
				continue
			}
			known := make([]string, len(entries))
			for i, e := range entries {
				known[i] = e.own
			}
			return fmt.Errorf("%w %q%s", ErrUnknownTool, name, names.Hint(name, known))
		}
	}
	return nil
}
