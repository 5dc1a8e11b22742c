package inventory

import (
	"slices"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/service"
)

// A Selector picks tools, prompts and resources. An absent key matches everything.
type Selector struct {
	At Position `yaml:"-"`
	// Service, Task, Tasks and Tags hold globs, of which one is enough. Task and
	// Tasks mean the same: NorFab spells the key by the kind of rule.
	Service []string `yaml:"service" inv:"filled"`
	Task    []string `yaml:"task" inv:"filled"`
	Tasks   []string `yaml:"tasks" inv:"filled"`
	Tags    []string `yaml:"tags" inv:"filled"`
	// Hints must all hold.
	Hints []service.Hint `yaml:"hints" enum:"read_only,destructive,idempotent,open_world" inv:"filled"`
}

// Covers reports whether it picks something that goes by any of the names. The
// tool is that thing or the one that it belongs to. With none, it has no tags
// and no hints.
func (s *Selector) Covers(svc string, t *service.Tool, aliases ...string) bool {
	return s.Names(svc, aliases...) && s.Describes(t)
}

// Names is Covers by the service and the names alone.
func (s *Selector) Names(svc string, aliases ...string) bool {
	if s.Service != nil && !names.MatchAny(s.Service, svc) {
		return false
	}
	return s.Task == nil && s.Tasks == nil ||
		slices.ContainsFunc(aliases, func(name string) bool { return names.MatchAny(s.Task, name) || names.MatchAny(s.Tasks, name) })
}

// Describes is Covers by the tags and the hints alone.
func (s *Selector) Describes(t *service.Tool) bool {
	if s.Tags == nil && s.Hints == nil {
		return true
	}
	return t != nil && !slices.ContainsFunc(s.Hints, func(hint service.Hint) bool { return !t.Is(hint) }) &&
		(s.Tags == nil || slices.ContainsFunc(t.Tags, func(tag string) bool { return names.MatchAny(s.Tags, tag) }))
}

// A Selection is the tools that any of its selectors picks.
type Selection []Selector

// Covers reports whether a service's tool is among them.
func (s Selection) Covers(svc string, t *service.Tool) bool {
	for i := range s {
		if s[i].Covers(svc, t, t.Names()...) {
			return true
		}
	}
	return false
}
