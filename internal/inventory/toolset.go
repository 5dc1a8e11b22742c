package inventory

import (
	"maps"
	"slices"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/service"
)

// A Toolset is a named part of what the gateway publishes. It only narrows:
// policy still decides who may use what is in it.
type Toolset struct {
	At Position `yaml:"-"`
	// Include is everything if it is absent. Exclude overrules it.
	Include Selection `yaml:"include" inv:"filled"`
	Exclude Selection `yaml:"exclude" inv:"filled"`
	// Instructions replace those of the services.
	Instructions string `yaml:"instructions" inv:"literal"`

	// These are the gateway's if they are absent.
	Naming  string `yaml:"naming" enum:"norfab,short"`
	MaxName int    `yaml:"max_name" inv:"positive"`
	Search  *bool  `yaml:"search"`
	Scripts *bool  `yaml:"scripts"`
}

func (t *Toolset) check() error {
	if t.MaxName != 0 && t.MaxName < minName {
		return fault("max_name", "must be at least %d", minName)
	}
	return nil
}

// Covers is [Selector.Covers] for the toolset.
func (t *Toolset) Covers(svc string, tool *service.Tool, aliases ...string) bool {
	if slices.ContainsFunc(t.Exclude, func(s Selector) bool { return s.Covers(svc, tool, aliases...) }) {
		return false
	}
	if t.Include == nil {
		return svc != BuiltinService
	}
	return slices.ContainsFunc(t.Include, func(s Selector) bool {
		return s.Covers(svc, tool, aliases...) && (svc != BuiltinService || s.spellsOut(svc, aliases))
	})
}

// CoversMissing is Covers for a tool that no worker has now. Its tags and hints
// are not known, so they count against it.
func (t *Toolset) CoversMissing(svc, tool string) bool {
	return t.Covers(svc, nil, tool) && !slices.ContainsFunc(t.Exclude, func(s Selector) bool { return s.Names(svc, tool) })
}

// MayUse reports whether it could hold something of a service, whatever that offers.
func (t *Toolset) MayUse(svc string) bool {
	about := func(s Selector) bool { return s.Service == nil || names.MatchAny(s.Service, svc) }
	whole := func(s Selector) bool {
		return about(s) && s.Task == nil && s.Tasks == nil && s.Tags == nil && s.Hints == nil
	}
	return !slices.ContainsFunc(t.Exclude, whole) && (t.Include == nil || slices.ContainsFunc(t.Include, about))
}

// spellsOut reports whether it gives the service or one of the names without a glob.
func (s *Selector) spellsOut(svc string, aliases []string) bool {
	return slices.Contains(s.Service, svc) ||
		slices.ContainsFunc(aliases, func(name string) bool { return slices.Contains(s.Task, name) || slices.Contains(s.Tasks, name) })
}

func (inv *Inventory) checkToolsets() error {
	for _, name := range slices.Sorted(maps.Keys(inv.Gateway.Toolsets)) {
		at := inv.Gateway.Toolsets[name].At
		if _, taken := inv.Services[name]; taken || name == BuiltinService {
			return at.Errorf("the toolset %q has the name of a service, and both would be at /mcp/%s: rename the toolset", name, name)
		}
		if name != validName(name) {
			return at.Errorf("a toolset's name holds only letters, digits, - and _: change %q to %q", name, validName(name))
		}
	}
	return nil
}
