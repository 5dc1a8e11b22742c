package publish

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

// A View is what some callers see of a scope at one moment: a bit for each entry
// of the index. It never changes, and callers who see the same share one.
type View struct {
	index   *index
	visible *big.Int

	arranged sync.Once
	// The list of tools is first, those of the index that are inList, and last.
	first, last []*Entry
	inList      *big.Int

	layouts        [kinds]func() *layout
	statelessTools func() *layout
}

// visibleTo has a bit for each entry that a caller may know of.
func (p *Publisher) visibleTo(x *index, caller service.Caller) *big.Int {
	visible := new(big.Int)
	for kind := range kinds {
		for _, e := range x.entries[kind] {
			if caller.Operator || p.config.Guard.Sees(caller, kind.Method(), e.Service, e.OwnName) {
				visible.SetBit(visible, e.bit, 1)
			}
		}
	}
	return visible
}

func newView(x *index, visible *big.Int) *View {
	v := &View{index: x, visible: visible, inList: visible}
	for kind := range kinds {
		v.layouts[kind] = sync.OnceValue(func() *layout { return newLayout(v.listed(kind), false) })
	}
	v.statelessTools = sync.OnceValue(func() *layout {
		if listed := v.listed(Tools); slices.ContainsFunc(listed, (*Entry).differsByEra) {
			return newLayout(listed, true)
		}
		return v.layouts[Tools]()
	})
	return v
}

// size is roughly the bytes that are its own.
func (v *View) size() int { return 1024 + v.visible.BitLen()/8 }

// shows reports whether an entry that was found in this view's index, or among
// the gateway's own tools, is in view.
func (v *View) shows(e *Entry) bool { return e != nil && (e.own != nil || v.visible.Bit(e.bit) == 1) }

func pick(entries []*Entry, bits *big.Int) []*Entry {
	out := func(e *Entry) bool { return bits.Bit(e.bit) == 0 }
	if !slices.ContainsFunc(entries, out) {
		return slices.Clip(entries)
	}
	return slices.DeleteFunc(slices.Clone(entries), out)
}

// listed is the list that MCP clients get.
func (v *View) listed(kind Kind) []*Entry {
	if kind != Tools {
		return v.Entries(kind)
	}
	return slices.Concat(v.first, pick(v.index.entries[Tools], v.inList), v.last)
}

// Empty reports whether nothing is in view.
func (v *View) Empty() bool { return v.visible.Sign() == 0 }

// Scope is the scope that it shows.
func (v *View) Scope() Scope { return v.index.scope }

// SearchIndex ranks the tools in view, by their positions in Entries. It holds
// nothing else, so no ranking depends on a hidden tool.
func (v *View) SearchIndex() *search.Index { return Derive(v, v.newSearchIndex) }

// newSearchIndex leaves out the words that the naming scheme adds to every name.
func (v *View) newSearchIndex() (*search.Index, int) {
	const toolSize = 300 // of a copy made here
	entries := v.Entries(Tools)
	tools := make([]*service.Tool, len(entries))
	for i, e := range entries {
		tools[i] = &service.Tool{Name: e.ShortName, Def: e.Tool.Def, Tags: append(slices.Clip(e.Tool.Tags), e.Service)}
	}
	x := search.NewWithModel(tools, v.index.menu.Model)
	return x, x.Size() + len(tools)*toolSize
}

// Entries lists one kind, by service and then in the service's own order. It
// walks the whole index, and its result must not be changed.
func (v *View) Entries(kind Kind) []*Entry { return pick(v.index.entries[kind], v.visible) }

// Find returns the entry with a published name, or nil if it is not in view.
func (v *View) Find(kind Kind, name string) *Entry {
	if e := v.index.byName[kind][name]; v.shows(e) {
		return e
	}
	return nil
}

// Instructions are a toolset's own, or else those of the services that have
// something in view.
func (v *View) Instructions() string {
	if set := v.index.toolset; set != nil && set.Instructions != "" {
		return set.Instructions
	}
	shown := map[string]bool{}
	for kind := range kinds {
		for _, e := range v.Entries(kind) {
			shown[e.Service] = true
		}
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

// A Menu changes the list of tools that MCP clients get. It guards nothing: a
// tool that it leaves out can still be called. The zero value lists them all.
type Menu struct {
	// List chooses from the tools in view, in their order, and may put the
	// gateway's own before and after them.
	List func(*View) []*Entry
	// StandIn returns the schema of an object that may come in place of a
	// tool's result, or nil.
	StandIn func(svc string, t *service.Tool) json.RawMessage
	// Portable gives input schemas in the form that every model API takes.
	Portable bool
	// Model ranks searches by meaning too, unless it is nil.
	Model search.Model
}

// Show puts a menu in force.
func (p *Publisher) Show(menu Menu) {
	p.menu.Store(&menu)
	p.reset()
}

// Own is the entry of a tool that the gateway answers itself, under its bare name.
func Own(s service.Service, t *service.Tool) *Entry {
	return &Entry{Name: t.Name, Service: service.BuiltinName, OwnName: t.Name, ShortName: t.Name, Tool: t, def: t.Def, own: s}
}

// Forwarder is [Own] for a tool that only passes a call on to [Publisher.Onward].
// It counts as the tool that it calls, so it does not take the chain itself.
func Forwarder(s service.Service, t *service.Tool) *Entry {
	e := Own(s, t)
	e.forwards = true
	return e
}

func (m *Menu) mark(tools []*Entry) {
	for _, e := range tools {
		e.portable = m.Portable
		if m.StandIn != nil {
			e.standIn = m.StandIn(e.Service, e.Tool)
		}
	}
}

// arrange applies the menu. Where a service's tool has the name of one of the
// gateway's, it keeps that name only in its service's own scope.
func (v *View) arrange() {
	if v.index.menu.List == nil {
		return
	}
	inList := new(big.Int)
	for _, e := range v.index.menu.List(v) {
		switch {
		case e.own == nil:
			inList.SetBit(inList, e.bit, 1)
		case !v.index.scope.Merges() && v.Find(Tools, e.Name) != nil:
		case inList.Sign() == 0:
			v.first = append(v.first, e)
		default:
			v.last = append(v.last, e)
		}
	}
	for _, own := range slices.Concat(v.first, v.last) {
		if e := v.Find(Tools, own.Name); e != nil {
			inList.SetBit(inList, e.bit, 0)
		}
	}
	if inList.Cmp(v.visible) != 0 {
		v.inList = inList
	}
}

// own returns one of the gateway's own tools, or nil if it is not listed.
func (v *View) own(name string) *Entry {
	for _, entries := range [...][]*Entry{v.first, v.last} {
		for _, e := range entries {
			if e.Name == name {
				return e
			}
		}
	}
	return nil
}
