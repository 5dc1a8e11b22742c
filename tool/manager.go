package tool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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

	changes service.Signal

	mu    sync.Mutex
	taken map[string]*entry
	apps  []*registration
	views map[Format]*view
}

// A registry is the tools at one moment. Its indexes are built when first
// needed, so that adding tools one by one takes linear time.
type registry struct {
	entries []*entry
	layers  []Handler
	byName  func() map[string]*entry
	index   func() *search.Index
}

type entry struct {
	*parts
	own  string // the name without the app's
	app  string
	from *registration // nil for a tool that was added alone
}

func (e *entry) tool() *Tool { return &Tool{e.parts} }

func newRegistry(entries []*entry, layers []Handler) *registry {
	r := &registry{entries: entries, layers: layers}
	r.byName = sync.OnceValue(func() map[string]*entry {
		byName := make(map[string]*entry, len(entries))
		for _, e := range entries {
			byName[e.spec.Name] = e
		}
		return byName
	})
	r.index = sync.OnceValue(func() *search.Index { return search.New(r.specs()) })
	return r
}

func (r *registry) specs() []*service.Tool {
	specs := make([]*service.Tool, len(r.entries))
	for i, e := range r.entries {
		specs[i] = &e.spec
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
		m.current.CompareAndSwap(nil, newRegistry(nil, nil))
	}
	return m.current.Load()
}

// Add adds tools under their own names: all of them, or with an error none.
func (m *Manager) Add(tools ...*Tool) error {
	opened, err := openTools(tools)
	if err != nil {
		return err
	}
	entries := make([]*entry, len(opened))
	for i, t := range opened {
		entries[i] = &entry{parts: t, own: t.spec.Name}
	}
	return m.change(func() error { return m.swap(nil, nil, entries) })
}

// Use adds middleware round every call through the manager, whenever its tool
// was added. What is added first is outermost.
func (m *Manager) Use(middleware ...Middleware) {
	layers := layersOf(middleware)
	_ = m.change(func() error { // which cannot fail
		r := m.registry()
		m.current.Store(newRegistry(r.entries, slices.Concat(r.layers, layers)))
		return nil
	})
}

// change runs an edit under the lock, and then tells those who serve the manager.
func (m *Manager) change(edit func() error) error {
	m.mu.Lock()
	before := m.registry()
	err := edit()
	changed := m.registry() != before
	m.mu.Unlock()
	if changed {
		m.changes.Fire()
	}
	return err
}

// swap puts entries, of an app or of none, in the place of those of the apps
// that go. It needs mu held, and changes nothing if a name is taken.
func (m *Manager) swap(gone []*registration, app *registration, entries []*entry) error {
	goes := func(e *entry) bool { return slices.Contains(gone, e.from) }
	for _, e := range entries {
		if holder := m.taken[e.spec.Name]; holder != nil && !goes(holder) {
			return fmt.Errorf("a tool named %s is already registered: remove it first, or rename one", e.spec.Name)
		}
	}
	r := m.registry()
	all, place := r.entries, len(r.entries)
	if len(gone) > 0 && slices.ContainsFunc(all, goes) {
		maps.DeleteFunc(m.taken, func(_ string, e *entry) bool { return goes(e) })
		place, all = slices.IndexFunc(all, goes), slices.DeleteFunc(slices.Clone(all), goes)
	}
	if m.taken == nil {
		m.taken = map[string]*entry{}
	}
	for _, e := range entries {
		m.taken[e.spec.Name] = e
	}
	if len(gone) > 0 {
		m.apps = slices.DeleteFunc(m.apps, func(r *registration) bool { return slices.Contains(gone, r) })
	}
	if app != nil {
		m.apps = append(m.apps, app)
	}
	// Earlier registries may share the array, but never look past their length.
	m.current.Store(newRegistry(slices.Insert(all, place, entries...), r.layers))
	return nil
}

// Remove removes a tool, and reports whether it was there. Calls under way
// finish. It stays removed when its app's list changes, and an app goes with its last tool.
func (m *Manager) Remove(name string) bool {
	var emptied []*registration
	err := m.change(func() error {
		gone, r := m.taken[name], m.registry()
		if gone == nil {
			return ErrUnknownTool
		}
		if gone.from != nil {
			if !slices.ContainsFunc(r.entries, func(e *entry) bool { return e.from == gone.from && e != gone }) {
				emptied = []*registration{gone.from}
				return m.swap(emptied, nil, nil)
			}
			gone.from.removed[name] = true
		}
		delete(m.taken, name)
		m.current.Store(newRegistry(slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return e == gone }), r.layers))
		return nil
	})
	stopAll(emptied)
	return err == nil
}

// Get returns the named tool, and whether there is one.
func (m *Manager) Get(name string) (*Tool, bool) {
	if e := m.registry().byName()[name]; e != nil {
		return e.tool(), true
	}
	return nil, false
}

// Tools returns the tools that pass the filters.
func (m *Manager) Tools(filters ...Filter) []*Tool {
	var tools []*Tool
	for _, e := range m.registry().entries {
		if passes(filters, e) {
			tools = append(tools, e.tool())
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
		tools = append(tools, r.entries[hit.Position].tool())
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
	reply, err := e.call(ctx, r.layers, args, e.guarded)
	return export(ctx, reply, err)
}

// call passes arguments through the manager's layers and the tool's own, to run.
func (e *entry) call(ctx context.Context, layers []Handler, args json.RawMessage, run service.Blocking) (*service.Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	s := scopeOf(ctx)
	req := &service.Request{Method: service.CallTool, Service: e.app, Name: e.spec.Name, Args: args, Caller: s.caller, Sink: s.sink}
	return e.through(ctx, layers, req, s.ask, run)
}

// export gives a tool's answer its public form.
func export(ctx context.Context, reply *service.Reply, err error) (*Result, error) {
	if rpc, ok := errors.AsType[*service.Error](err); ok && ctx.Err() == nil {
		return nil, &ProtocolError{rpc.Code, err.Error(), rpc.Data}
	} else if err != nil {
		return nil, err
	}
	return toResult(reply)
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
