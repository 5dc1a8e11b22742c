package tool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

// A Manager holds the tools of an agent, in the order in which they came. It
// is safe for concurrent use, and its zero value is empty and ready.
type Manager struct {
	current atomic.Pointer[registry] // replaced whole, so that calls take no lock

	mu    sync.Mutex
	taken map[string]bool
	views map[Format]*view
}

// A registry is the tools at one moment. Its indexes are built when first
// needed, so that adding tools one by one takes linear time.
type registry struct {
	entries []*entry
	byName  func() map[string]*entry
	index   func() *search.Index
}

type entry struct {
	*service.GoTool
	own string // the name without the app's
}

func newRegistry(entries []*entry) *registry {
	r := &registry{entries: entries}
	r.byName = sync.OnceValue(func() map[string]*entry {
		byName := make(map[string]*entry, len(entries))
		for _, e := range entries {
			byName[e.Spec.Name] = e
		}
		return byName
	})
	r.index = sync.OnceValue(func() *search.Index { return search.New(r.specs()) })
	return r
}

func (r *registry) specs() []*service.Tool {
	specs := make([]*service.Tool, len(r.entries))
	for i, e := range r.entries {
		specs[i] = e.Spec
	}
	return specs
}

// A view is a registry as one API sees it.
type view struct {
	*registry
	format modelapi.Format
	tools  []*modelapi.Tool // one for each entry
}

// NewManager returns an empty manager.
func NewManager() *Manager { return new(Manager) }

func (m *Manager) registry() *registry {
	if m.current.Load() == nil {
		m.current.CompareAndSwap(nil, newRegistry(nil))
	}
	return m.current.Load()
}

// RegisterApp adds the app's tools that pass the filters, each named
// <app>_<tool> and tagged with the app's name. It adds all of them or none: a
// function that cannot be a tool, a name that is taken, and a filter's name
// that matches no tool are errors.
func (m *Manager) RegisterApp(app App, filters ...Filter) error {
	if app == nil {
		return errors.New("the app is nil")
	}
	name := app.Name()
	tools, err := service.OpenGoTools(app.ListTools())
	entries := make([]*entry, len(tools))
	for i, t := range tools {
		entries[i] = &entry{prefixed(t, name), t.Spec.Name}
	}
	if err = errors.Join(service.CheckName(name), err); err == nil {
		err = checkNames(filters, entries)
	}
	if err == nil {
		err = m.add(slices.DeleteFunc(entries, func(e *entry) bool {
			return !passes(filters, e) || (e.Spec.Private && !named(filters, e))
		}))
	}
	if err != nil {
		return fmt.Errorf("app %s: %w", name, err)
	}
	return nil
}

func prefixed(t *service.GoTool, app string) *service.GoTool {
	renamed, spec := *t, *t.Spec
	spec.Name = app + "_" + spec.Name
	spec.Def = spec.Def.With("name", rawjson.Quote(spec.Name))
	if !slices.Contains(spec.Tags, app) {
		spec.Tags = append(slices.Clone(spec.Tags), app)
	}
	renamed.Spec = &spec
	return &renamed
}

// Add adds tools under their own names: all of them, or with an error none.
func (m *Manager) Add(tools ...*Tool) error {
	opened, err := service.OpenGoTools(tools)
	if err != nil {
		return err
	}
	entries := make([]*entry, len(opened))
	for i, t := range opened {
		entries[i] = &entry{t, t.Spec.Name}
	}
	return m.add(entries)
}

func (m *Manager) add(entries []*entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		if m.taken[e.Spec.Name] {
			return fmt.Errorf("a tool named %s is already registered: remove it first, or rename one", e.Spec.Name)
		}
	}
	if m.taken == nil {
		m.taken = map[string]bool{}
	}
	for _, e := range entries {
		m.taken[e.Spec.Name] = true
	}
	// Earlier registries may share the array, but never look past their length.
	m.current.Store(newRegistry(append(m.registry().entries, entries...)))
	return nil
}

// Remove removes a tool, and reports whether it was there. Calls under way finish.
func (m *Manager) Remove(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.taken[name] {
		return false
	}
	delete(m.taken, name)
	rest := slices.DeleteFunc(slices.Clone(m.registry().entries), func(e *entry) bool { return e.Spec.Name == name })
	m.current.Store(newRegistry(rest))
	return true
}

// Get returns the named tool, and whether there is one.
func (m *Manager) Get(name string) (*Tool, bool) {
	if e := m.registry().byName()[name]; e != nil {
		return wrap(e.GoTool), true
	}
	return nil, false
}

// Tools returns the tools that pass the filters.
func (m *Manager) Tools(filters ...Filter) []*Tool {
	var tools []*Tool
	for _, e := range m.registry().entries {
		if passes(filters, e) {
			tools = append(tools, wrap(e.GoTool))
		}
	}
	return tools
}

// Search returns the tools that pass the filters and best fit a query in plain
// words, best first: at most limit of them, if that is positive. It reads
// names, tags, descriptions and arguments, and needs no model. A query without
// words is an error.
func (m *Manager) Search(query string, limit int, filters ...Filter) ([]*Tool, error) {
	r := m.registry()
	hits, err := r.index().Search(query, limit, func(i int) bool { return offers(filters, r.entries[i]) })
	var tools []*Tool
	for _, hit := range hits {
		tools = append(tools, wrap(r.entries[hit.Position].GoTool))
	}
	return tools, err
}

func (m *Manager) view(name Format) (*view, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, v := m.registry(), m.views[name]
	if v == nil {
		f, err := modelapi.Named(string(name))
		if err != nil {
			return nil, err
		}
		v = &view{format: f}
	}
	if v.registry != r {
		v = &view{r, v.format, v.format.Convert(r.specs(), v.tools)}
		if m.views == nil {
			m.views = map[Format]*view{}
		}
		m.views[name] = v
	}
	return v, nil
}

// ErrUnknownTool means that no tool has a name.
var ErrUnknownTool = errors.New("unknown tool")

// Call runs a tool. Args is a JSON object, or nil for none.
//
// Wrong arguments, and an error or a panic in the tool, give a Result with
// IsError set. An error means that there is no result: the name is unknown
// ([ErrUnknownTool]), the context ended, or the request failed ([*ProtocolError]).
func (m *Manager) Call(ctx context.Context, name string, args json.RawMessage) (*Result, error) {
	r := m.registry()
	e := r.byName()[name]
	if e == nil {
		catalog := service.Catalog{Tools: r.specs()}
		return nil, fmt.Errorf("%w %q%s", ErrUnknownTool, name, names.Hint(name, catalog.ToolNames()))
	}
	reply, err := e.call(ctx, args)
	if rpc, ok := errors.AsType[*service.Error](err); ok && ctx.Err() == nil {
		return nil, &ProtocolError{rpc.Code, err.Error(), rpc.Data}
	} else if err != nil {
		return nil, err
	}
	return toResult(reply)
}

func (e *entry) call(ctx context.Context, args json.RawMessage) (*service.Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := scopeOf(ctx)
	req := &service.Request{Method: service.CallTool, Name: e.Spec.Name, Args: args, Caller: s.caller, Sink: s.sink}
	if e.Guard == nil {
		return e.Run(ctx, req, s.ask)
	}
	return e.Guard(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		return e.Run(ctx, req, s.ask)
	})(ctx, req)
}

func toResult(reply *service.Reply) (*Result, error) {
	result := &Result{Structured: reply.Result.Get("structuredContent"), IsError: reply.Failed()}
	content := reply.Result.Get("content")
	if text, ok := onlyText(content); ok {
		result.Content = []Content{Text(text)}
		return result, nil
	}
	blocks, _ := rawjson.Elements(content)
	result.Content = make([]Content, len(blocks))
	for i, raw := range blocks {
		if err := json.Unmarshal(raw, &result.Content[i]); err != nil {
			return nil, fmt.Errorf("the tool's result is malformed: %w", err)
		}
	}
	return result, nil
}

// onlyText reads the usual content, one block of text, in a single pass.
func onlyText(content json.RawMessage) (string, bool) {
	quoted, ok := bytes.CutPrefix(content, []byte(`[{"type":"text","text":`))
	if !ok {
		return "", false
	}
	text, err := jsontext.AppendUnquote(nil, bytes.TrimSuffix(quoted, []byte("}]")))
	return string(text), err == nil
}
