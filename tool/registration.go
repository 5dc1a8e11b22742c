package tool

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"weak"
)

// A registration is an app in a manager.
type registration struct {
	name    string
	app     App
	filters []Filter
	unwatch func()
	cleanup runtime.Cleanup

	// listing keeps an older list from replacing a newer one.
	listing sync.Mutex
	// removed holds the tools that Remove took out. The manager's mu guards it.
	removed map[string]bool
}

// RegisterApp adds the app's tools that pass the filters, each named
// <app>_<tool> and tagged with the app's name. It adds all of them or none: a
// function that cannot be a tool, a name that is taken, and a filter's name
// that matches no tool are errors.
//
// If the app's list changes, as a [Connection]'s may, the manager follows. A
// new list with such an error is logged to [slog.Default], and the old one stays.
func (m *Manager) RegisterApp(app App, filters ...Filter) error {
	return m.register(app, filters, false)
}

// ReplaceApp is [Manager.RegisterApp] that, in the same step, removes the apps of
// that name. No call finds both missing, and after an error nothing has changed.
func (m *Manager) ReplaceApp(app App, filters ...Filter) error { return m.register(app, filters, true) }

// RemoveApp removes the tools of the apps of a name, and reports whether there
// was one. Calls under way finish, and the app is not closed.
func (m *Manager) RemoveApp(name string) bool {
	var gone []*registration
	_ = m.change(func() error { // taking tools away cannot fail
		gone = m.appsNamed(name)
		return m.swap(gone, nil, nil)
	})
	stopAll(gone)
	return gone != nil
}

func (m *Manager) register(app App, filters []Filter, replace bool) error {
	if app == nil {
		return errors.New("the app is nil")
	}
	r := &registration{name: app.Name(), app: app, filters: slices.Clone(filters), removed: map[string]bool{}}
	// A connection that outlives many managers must not keep them all.
	manager := weak.Make(m)
	r.unwatch = sync.OnceFunc(watch(app, func() {
		if m := manager.Value(); m != nil {
			m.follow(r)
		}
	}))
	r.cleanup = runtime.AddCleanup(m, func(unwatch func()) { unwatch() }, r.unwatch)
	gone, err := m.enter(r, replace)
	if err != nil {
		stopAll([]*registration{r})
		return fmt.Errorf("app %s: %w", r.name, err)
	}
	stopAll(gone)
	return nil
}

// enter adds a registration, and returns those that it has replaced.
func (m *Manager) enter(r *registration, replace bool) (gone []*registration, err error) {
	r.listing.Lock()
	defer r.listing.Unlock()
	entries, err := r.list()
	if err == nil {
		err = checkNames(r.filters, entries)
	}
	if err != nil {
		return nil, err
	}
	err = m.change(func() error {
		if replace {
			gone = m.appsNamed(r.name)
		}
		return m.swap(gone, r, r.choose(entries))
	})
	return gone, err
}

// follow lists an app again.
func (m *Manager) follow(r *registration) {
	r.listing.Lock()
	defer r.listing.Unlock()
	entries, err := r.list()
	if err == nil {
		err = m.change(func() error {
			if !slices.Contains(m.apps, r) {
				return nil
			}
			return m.swap([]*registration{r}, r, r.choose(entries))
		})
	}
	if err != nil {
		slog.Warn("an app has changed, and the manager keeps its old tools", "app", r.name, "error", err)
	}
}

func (m *Manager) appsNamed(name string) (found []*registration) {
	for _, r := range m.apps {
		if r.name == name {
			found = append(found, r)
		}
	}
	return found
}

func stopAll(registrations []*registration) {
	for _, r := range registrations {
		r.cleanup.Stop()
		r.unwatch()
	}
}

// list returns all the app's tools, under the names that they have in a manager.
func (r *registration) list() ([]*entry, error) {
	tools, err := openApp(r.app)
	entries := make([]*entry, len(tools))
	for i, t := range tools {
		c := t.copy()
		c.def.Name = r.name + "_" + t.spec.Name
		if !slices.Contains(t.spec.Tags, r.name) {
			c.spec.Tags = append(c.spec.Tags, r.name)
		}
		entries[i] = &entry{c.finish().made, t.spec.Name, r.name, r}
	}
	return entries, err
}

func (r *registration) choose(entries []*entry) []*entry {
	return slices.DeleteFunc(entries, func(e *entry) bool {
		return !passes(r.filters, e) || (e.spec.Private && !named(r.filters, e)) || r.removed[e.spec.Name]
	})
}

// App returns the manager as an app of that name, for package server or
// toolfab.Main. It lists the tools that pass the filters, inside the manager's
// middleware, and follows each change. Private tools stay unpublished.
func (m *Manager) App(name string, filters ...Filter) App {
	return &managerApp{m, name, slices.Clone(filters)}
}

type managerApp struct {
	manager *Manager
	name    string
	filters []Filter
}

func (a *managerApp) Name() string { return a.name }

func (a *managerApp) ListTools() (tools []*Tool) {
	r := a.manager.registry()
	for _, e := range r.entries {
		if passes(a.filters, e) {
			tools = append(tools, e.tool().inside(r.layers))
		}
	}
	return tools
}

func (a *managerApp) Watch(changed func()) (stop func()) { return a.manager.changes.Watch(changed) }
