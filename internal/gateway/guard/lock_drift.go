package guard

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Change is how a tool differs from the lock.
type Change struct {
	Service string     `json:"service"`
	Tool    string     `json:"tool"`
	Kind    ChangeKind `json:"kind"`
	// Diff is a unified diff from the locked definition to the present one.
	Diff string `json:"diff"`
}

// A ChangeKind is a kind of change. New and changed tools are withheld.
type ChangeKind string

// The kinds of change.
const (
	ToolAdded   ChangeKind = "new"
	ToolChanged ChangeKind = "changed"
	ToolRemoved ChangeKind = "removed"
)

// Drift compares the services that are ready with the lock.
func (l *Lock) Drift(services service.Directory) []Change {
	var changes []Change
	for name, catalog := range ready(services) {
		changes = append(changes, l.DriftOf(name, catalog)...)
	}
	return changes
}

// DriftOf compares one catalog with the lock.
func (l *Lock) DriftOf(svc string, catalog *service.Catalog) []Change {
	if l == nil || svc == inventory.BuiltinService || catalog.State != service.Ready {
		return nil
	}
	var changes []Change
	locked := l.Services[svc]
	add := func(tool string, kind ChangeKind, now json.RawMessage) {
		changes = append(changes, Change{svc, tool, kind, string(diff.Diff("locked", readable(locked[tool]), "now", readable(now)))})
	}
	for _, t := range catalog.Tools {
		switch {
		case l.Accepts(svc, t):
		case locked[t.Name] == nil:
			add(t.Name, ToolAdded, service.Canonical(t.Def.JSON()))
		default:
			add(t.Name, ToolChanged, service.Canonical(t.Def.JSON()))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(locked)) {
		if catalog.Tool(name) == nil {
			add(name, ToolRemoved, nil)
		}
	}
	return changes
}

// Catalog is a service as it was locked, or nil if it was not.
func (l *Lock) Catalog(svc string) *service.Catalog {
	if l == nil || l.Services[svc] == nil {
		return nil
	}
	catalog := &service.Catalog{State: service.Ready}
	for _, name := range slices.Sorted(maps.Keys(l.Services[svc])) {
		if t, err := service.ParseTool(l.Services[svc][name]); err == nil {
			catalog.Tools = append(catalog.Tools, t)
		}
	}
	return catalog
}

func ready(services service.Directory) iter.Seq2[string, *service.Catalog] {
	return func(yield func(string, *service.Catalog) bool) {
		for _, name := range services.Names() {
			s := services.Get(name)
			if s == nil || name == inventory.BuiltinService {
				continue
			}
			if catalog := s.Catalog(); catalog.State == service.Ready && !yield(name, catalog) {
				return
			}
		}
	}
}
