package publish

import (
	"encoding/json"
	"hash/crc64"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

// A View is what one audience sees of a scope at one moment. It never changes,
// so its address identifies it.
type View struct {
	index   *index
	entries [kinds][]*Entry
	visible map[*Entry]bool
	own     map[string]*Entry      // the gateway's own tools
	lists   [kinds][2]func() *list // by era
	search  func() *search.Index
}

func (p *Publisher) newView(x *index, caller service.Caller) *View {
	v := &View{index: x, visible: make(map[*Entry]bool, len(x.entries[Tools]))}
	v.search = sync.OnceValue(v.newSearchIndex)
	for kind := range kinds {
		for _, e := range x.entries[kind] {
			if caller.Operator || p.config.Guard.Sees(caller, kind.Method(), e.Service, e.OwnName) {
				v.entries[kind], v.visible[e] = append(v.entries[kind], e), true
			}
		}
		listed := v.entries[kind]
		if kind == Tools {
			listed = v.arrange(p.menu.Load())
		}
		session := sync.OnceValue(func() *list { return newList(listed, false) })
		v.lists[kind] = [2]func() *list{session, session}
		if kind == Tools {
			v.lists[kind][1] = sync.OnceValue(func() *list {
				for _, e := range listed {
					if e.relayed && e.examined().bare {
						return newList(listed, true)
					}
				}
				return session()
			})
		}
	}
	return v
}

// Scope is the scope that it shows.
func (v *View) Scope() Scope { return v.index.scope }

// SearchIndex ranks the tools in view, by their positions in Entries. It holds
// nothing else, so no ranking depends on a hidden tool.
func (v *View) SearchIndex() *search.Index { return v.search() }

// newSearchIndex leaves out the words that the naming scheme adds to every name.
func (v *View) newSearchIndex() *search.Index {
	tools := make([]*service.Tool, len(v.entries[Tools]))
	for i, e := range v.entries[Tools] {
		tools[i] = &service.Tool{Name: e.ShortName, Def: e.Tool.Def, Tags: append(slices.Clip(e.Tool.Tags), e.Service)}
	}
	return search.New(tools)
}

// Entries lists one kind, by service and then in the service's own order.
func (v *View) Entries(kind Kind) []*Entry { return v.entries[kind] }

// Find returns the entry with a published name, or nil if it is not in view.
func (v *View) Find(kind Kind, name string) *Entry {
	if e := v.index.byName[kind][name]; v.visible[e] {
		return e
	}
	return nil
}

// Instructions joins those of the services that have something in view.
func (v *View) Instructions() string {
	shown := map[string]bool{}
	for e := range v.visible {
		shown[e.Service] = true
	}
	var sections []string
	for _, name := range v.index.services {
		if text := v.index.catalogs[name].Instructions; text != "" && shown[name] {
			if len(v.index.services) == 1 {
				return text
			}
			sections = append(sections, "# Service "+name+"\n\n"+text)
		}
	}
	return strings.Join(sections, "\n\n")
}

// Page returns one page of a list result. The first has the cursor "".
func (v *View) Page(kind Kind, stateless bool, cursor string) (rawjson.Object, error) {
	l := v.lists[kind][0]
	if stateless {
		l = v.lists[kind][1]
	}
	page, ok := l().pages[cursor]
	if !ok {
		return nil, service.Errorf(service.CodeInvalidParams, "the cursor is unknown or the list has changed: list again from the start")
	}
	result := rawjson.Object{{Name: kind.Field(), Value: page.entries}}
	if page.next != "" {
		result = result.With("nextCursor", rawjson.Quote(page.next))
	}
	return result, nil
}

// Fingerprint differs between views whose lists of a kind differ.
func (v *View) Fingerprint(kind Kind) uint64 { return v.lists[kind][0]().sum }

// A list is encoded once, in pages that every client's read limit allows. A
// cursor is the name of a page's first entry, so any gateway can follow it.
type list struct {
	pages map[string]page
	sum   uint64
}

type page struct {
	entries json.RawMessage
	next    string
}

const pageSize = 3 << 20

func newList(entries []*Entry, stateless bool) *list {
	l := &list{pages: map[string]page{}}
	cursor, encoded := "", []byte{'['}
	finish := func(next string) {
		l.pages[cursor] = page{append(encoded, ']'), next}
		l.sum = crc64.Update(l.sum, crc64.MakeTable(crc64.ISO), encoded)
		cursor, encoded = next, []byte{'['}
	}
	for _, e := range entries {
		if len(encoded) > pageSize {
			finish(e.Name)
		}
		if len(encoded) > 1 {
			encoded = append(encoded, ',')
		}
		encoded = e.Def(stateless).Append(encoded)
	}
	finish("")
	return l
}

// A Menu changes the list of tools that MCP clients get. It guards nothing: a
// tool that it leaves out can still be called. The zero value lists them all.
type Menu struct {
	// List chooses from the tools in view, and may add the gateway's own.
	List func(*View) []*Entry
	// StandIn returns the schema of an object that may come in place of a
	// tool's result, or nil.
	StandIn func(svc string, t *service.Tool) json.RawMessage
}

// Show puts a menu in force.
func (p *Publisher) Show(menu Menu) {
	p.menu.Store(&menu)
	p.reset()
}

// Own is the entry of a tool that the gateway answers itself, under its bare name.
func Own(s service.Service, t *service.Tool) *Entry {
	return &Entry{Name: t.Name, Service: inventory.BuiltinService, OwnName: t.Name, ShortName: t.Name, Tool: t, def: t.Def, own: s}
}

// Forwarder is [Own] for a tool that only passes a call on to [Publisher.Onward].
// It counts as the tool that it calls, so it does not take the chain itself.
func Forwarder(s service.Service, t *service.Tool) *Entry {
	e := Own(s, t)
	e.forwards = true
	return e
}

func (m *Menu) markStandIns(tools []*Entry) {
	if m.StandIn != nil {
		for _, e := range tools {
			e.standIn = m.StandIn(e.Service, e.Tool)
		}
	}
}

// arrange returns the list of tools. Where a service's tool has the name of one
// of the gateway's, it keeps that name only in its service's own scope.
func (v *View) arrange(menu *Menu) []*Entry {
	if menu.List == nil {
		return v.entries[Tools]
	}
	listed := slices.Clone(menu.List(v))
	v.own = map[string]*Entry{}
	for _, e := range listed {
		if e.own != nil && (v.index.scope == Merged || v.Find(Tools, e.Name) == nil) {
			v.own[e.Name], v.visible[e] = e, true
		}
	}
	return slices.DeleteFunc(listed, func(e *Entry) bool {
		own := v.own[e.Name]
		return own != e && (own != nil || e.own != nil)
	})
}
