package publish

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Kind is one of the lists of MCP.
type Kind int

// The kinds of list.
const (
	Tools Kind = iota
	Prompts
	Resources
	Templates
	kinds
)

// Field is the property of a list result that holds the entries.
func (k Kind) Field() string {
	return [...]string{"tools", "prompts", "resources", "resourceTemplates"}[k]
}

func (k Kind) key() string { return [...]string{"name", "name", "uri", "uriTemplate"}[k] }

// Noun is the word for one entry.
func (k Kind) Noun() string { return [...]string{"tool", "prompt", "resource", "resource"}[k] }

// Method is the request that uses an entry.
func (k Kind) Method() service.Method {
	return [...]service.Method{service.CallTool, service.GetPrompt, service.ReadResource, service.ReadResource}[k]
}

// An index holds everything in a scope, whoever asks, so that a name means the
// same to all callers.
type index struct {
	scope    Scope
	catalogs map[string]*service.Catalog
	services []string
	entries  [kinds][]*Entry
	byName   [kinds]map[string]*Entry
	toolset  *Toolset // nil for another scope
	menu     *Menu
	apps     apps
	stores   *stores

	mu sync.Mutex
	// views are those that are in use, by the hash of their bits.
	views map[[sha256.Size]byte]weak.Pointer[View]
}

func (p *Publisher) newIndex(scope Scope, stores *stores) *index {
	x := &index{
		scope: scope, toolset: p.toolset(scope), menu: p.menu.Load(), stores: stores,
		catalogs: map[string]*service.Catalog{}, views: map[[sha256.Size]byte]weak.Pointer[View]{},
	}
	room := p.config.MaxTools
	for _, name := range p.serviceNames(scope, x.toolset) {
		s := p.config.Services.Get(name)
		if s == nil {
			continue
		}
		catalog := s.Catalog()
		if catalog.Kind != service.Builtin { // which says what is wrong, so it always stays
			if len(catalog.Tools) > room {
				p.config.Hits.Hit("limits.tools", "service", name)
				p.warn(name, fmt.Sprintf("its %d tools would make more than %d (limits.tools)", len(catalog.Tools), p.config.MaxTools))
				continue
			}
			room -= len(catalog.Tools)
		}
		if faults := x.add(name, catalog, &p.config); len(faults) > 0 {
			p.warn(name, strings.Join(faults, "; "))
		}
	}
	x.finish(p.naming.Load().within(x.toolset))
	return x
}

// finish drops what is outside a toolset, and names and numbers the rest.
func (x *index) finish(scheme Naming) {
	bit, size := 0, 0
	x.noteOwnNames()
	for kind := range kinds {
		x.entries[kind] = slices.DeleteFunc(x.entries[kind], func(e *Entry) bool { return !x.holds(kind, e) })
		if x.scope.Merges() && kind <= Prompts {
			rename(x.entries[kind], scheme)
		}
		x.byName[kind] = make(map[string]*Entry, len(x.entries[kind]))
		for _, e := range x.entries[kind] {
			if x.byName[kind][e.Name] != nil || kind >= Resources && x.scope.Merges() && x.addressed(e.Name) != nil {
				e.Name = secondName(kind, e) // another service has this URI, or is named in it
			}
			if e.Name != e.ShortName {
				e.def = e.def.With(kind.key(), rawjson.Quote(e.Name))
			}
			bit, size = bit+1, size+e.def.Size()
			x.byName[kind][e.Name], e.bit = e, bit
			if e.alias != "" {
				x.byName[kind][e.alias] = e
			}
		}
	}
	x.notePages()
	x.menu.mark(x.entries[Tools])
	x.stores.noteList(size)
}

func (x *index) holds(kind Kind, e *Entry) bool {
	return x.toolset == nil || x.toolset.Holds(x.catalogs[e.Service], kind.Method(), e.Service, e.OwnName)
}

func (x *index) add(name string, catalog *service.Catalog, config *Config) (faults []string) {
	x.services, x.catalogs[name] = append(x.services, name), catalog
	verbatim := config.Verbatim
	shown := make([]*service.Tool, 0, len(catalog.Tools))
	for _, t := range catalog.Tools {
		if !t.Private {
			shown = append(shown, config.Guard.Shown(name, catalog, t))
		}
	}
	clashes := service.Clashes(shown)
	for _, t := range shown {
		def, err := t.Def, clashes[t]
		if !verbatim && err == nil {
			def, err = repairTool(def)
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("tool %q: %v", t.Name, err))
			continue
		}
		x.entries[Tools] = append(x.entries[Tools], &Entry{Name: t.ShownName(), Service: name, OwnName: t.Name, ShortName: t.ShownName(), Tool: t, def: def, relayed: isRelayed(catalog)})
	}
	for kind, items := range map[Kind][]service.Item{Prompts: catalog.Prompts, Resources: catalog.Resources, Templates: catalog.Templates} {
		for _, item := range items {
			if owner := catalog.Tool(item.Tool); owner != nil && owner.Private {
				continue
			}
			if def, err := rawjson.Parse(item.Def); err == nil {
				if !verbatim {
					def = repairItem(def, item.Name)
				}
				x.entries[kind] = append(x.entries[kind], &Entry{Name: item.Name, Service: name, OwnName: item.Name, ShortName: item.Name, def: def})
			}
		}
	}
	return faults
}

func rename(entries []*Entry, scheme Naming) {
	tasks := make([]Named, len(entries))
	for i, e := range entries {
		tasks[i] = Named{Service: e.Service, Name: e.ShortName}
	}
	names := scheme.Names(tasks)
	for i, name := range scheme.readable(tasks, names) {
		entries[i].Name = name
		if name != names[i] {
			entries[i].alias = names[i]
		}
		if full := scheme.join(tasks[i]); full != name {
			entries[i].fullName = full
		}
	}
}

// warn logs what is left out, unless it said the same last time.
func (p *Publisher) warn(svc, why string) {
	if last, _ := p.warned.Swap(svc, why); last != why {
		p.config.Log.Warn("not published", "service", svc, "cause", why)
	}
}
