package publish

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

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
	return &Entry{Name: t.Name, Service: inventory.BuiltinService, Task: t.Name, Tool: t, def: t.Def, own: s}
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
