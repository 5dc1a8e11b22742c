package publish

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Menu changes the list of tools that MCP clients get. It guards nothing: a
// tool that it leaves out can still be called. The zero value lists them all.
type Menu struct {
	// List chooses from the tools in view, and may add the gateway's own.
	List func(scope Scope, tools []*Entry) []*Entry
	// StandIn returns the schema of an object that may come in place of a
	// tool's result, or nil.
	StandIn func(svc string, t *service.Tool) json.RawMessage
}

// Show puts a menu in force.
func (p *Publisher) Show(menu Menu) {
	p.menu.Store(&menu)
	p.reset()
}

// Own makes a tool that the gateway answers itself. It is audited and rate-limited
// but meets no other guard, so it must reach no service. Its handler gets
// arguments that fit the input schema, with the defaults filled in.
func Own(t *service.Tool, handle service.Handler) *Entry {
	complete := completer(t)
	return &Entry{Name: t.Name, Task: t.Name, Tool: t, def: t.Def, own: func(ctx context.Context, req *service.Request) (_ *service.Reply, err error) {
		req = new(*req)
		if req.Args, err = complete(req.Args); err != nil {
			return service.Refuse(service.BadArguments, "%v", err), nil
		}
		return handle(ctx, req)
	}}
}

// A Forward reads the call that another call's arguments describe.
type Forward func(outer json.RawMessage) (name string, args json.RawMessage, err error)

// Forwarder makes a tool through which others are called. An MCP door follows
// it with [Route.Onward]; to any other door it is no tool.
func Forwarder(t *service.Tool, forward Forward) *Entry {
	e := Own(t, func(context.Context, *service.Request) (*service.Reply, error) {
		return nil, service.Unknown("tool", t.Name, nil)
	})
	e.forward = forward
	return e
}

// Forwards reports whether the entry is a [Forwarder].
func (e *Entry) Forwards() bool { return e.forward != nil }

// Forward is the [Forward] of a [Forwarder].
func (e *Entry) Forward(outer json.RawMessage) (string, json.RawMessage, error) {
	return e.forward(outer)
}

func completer(t *service.Tool) func(json.RawMessage) (json.RawMessage, error) {
	compile := sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(t.InputSchema()) })
	return func(args json.RawMessage) (json.RawMessage, error) {
		input, err := compile()
		if err == nil {
			args, err = input.Complete(args)
		}
		if err != nil {
			return nil, fmt.Errorf("invalid arguments for %s: %w", t.Name, err)
		}
		return args, nil
	}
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
	listed := slices.Clone(menu.List(v.index.scope, slices.Clip(v.entries[Tools])))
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
