// Package source runs the services of one process: it starts them from an
// inventory, holds each to its limits, and replaces them without losing a call.
package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/source/devices"
	"github.com/toolfab/toolfab/internal/source/webapi"
	"github.com/toolfab/toolfab/tool"
)

// A Host is the [service.Directory] of the local services.
type Host struct {
	service.Directory

	set  service.Set
	apps map[string]tool.App
	wrap service.Middleware
	yaml webapi.YAMLBudget
	hits *limit.Hits // may be nil
	log  *slog.Logger

	deviceLocks devices.Locks

	mu      sync.Mutex
	running map[string]*hosted
	// late holds the replacements that are still starting while the old service serves.
	late     map[string]*hosted
	awaiting sync.WaitGroup

	// retiring holds the services that a reload replaced, until they are idle.
	retiring sync.WaitGroup
	// draining ends when Shutdown stops waiting for calls.
	draining     context.Context
	stopDraining context.CancelFunc
}

// Start starts the apps and the inventory's services, each inside wrap. A service
// that cannot start is listed as down; only a fault in the program is an error.
func Start(inv *inventory.Inventory, apps []tool.App, wrap service.Middleware, hits *limit.Hits, log *slog.Logger) (*Host, error) {
	h := &Host{apps: map[string]tool.App{}, wrap: wrap, hits: hits, log: log, running: map[string]*hosted{}, late: map[string]*hosted{}}
	h.Directory, h.yaml = &h.set, webapi.NewYAMLBudget(inv.Limits.Memory)
	h.draining, h.stopDraining = context.WithCancel(context.Background())
	if err := h.startApps(inv, apps); err != nil {
		h.Shutdown(context.Background())
		return nil, err
	}
	for name, spec := range inv.Services {
		if !spec.App {
			h.put(name, h.start(inv, name, spec))
		}
	}
	return h, nil
}

func (h *Host) startApps(inv *inventory.Inventory, apps []tool.App) error {
	for _, app := range apps {
		if app == nil {
			return errors.New("the app is nil")
		}
		name := app.Name()
		if h.apps[name] != nil || name == inventory.BuiltinService {
			return fmt.Errorf("the app %q has the name of another service: rename one of them", name)
		}
		h.apps[name] = app
	}
	specs, err := h.specs(inv)
	if err != nil {
		return err
	}
	for _, app := range apps {
		s, err := h.openApp(inv, app, specs[app.Name()])
		if err != nil {
			return err
		}
		h.put(app.Name(), h.holdAs(s, inv, specs[app.Name()]))
	}
	return nil
}

// specs returns the inventory's entries, and an empty one for each app that has none.
func (h *Host) specs(inv *inventory.Inventory) (map[string]inventory.Service, error) {
	specs := map[string]inventory.Service{}
	for name := range h.apps {
		specs[name] = inventory.Service{App: true}
	}
	for name, spec := range inv.Services {
		switch isApp := h.apps[name] != nil; {
		case isApp && !spec.App:
			return nil, spec.At.Errorf("the app %q has the name of another service: rename one of them", name)
		case spec.App && !isApp:
			return nil, spec.At.Errorf("this program has no Go app named %q: run the program that has it, or remove the entry%s", name, names.Hint(name, slices.Sorted(maps.Keys(h.apps))))
		}
		specs[name] = spec
	}
	return specs, nil
}

func (h *Host) openApp(inv *inventory.Inventory, app tool.App, spec inventory.Service) (service.Service, error) {
	s, err := openApp(app, spec)
	if err != nil {
		return nil, err
	}
	return credential.Vault{File: credential.File{StateDir: inv.StateDir}, Service: app.Name(), Account: s.Catalog().Account}.Wrap(s), nil
}

// Add hosts a service that no inventory describes, such as the built-in one.
func (h *Host) Add(inv *inventory.Inventory, name string, s service.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.put(name, h.hold(s, inv.Limits.CallTime, inv.Limits, nil))
}

func (h *Host) start(inv *inventory.Inventory, name string, spec inventory.Service) *hosted {
	view := insight{journal: journal.New()}
	if old := h.running[name]; old != nil {
		view.journal = old.journal
	}
	log := h.logOf(name, view.journal)
	var s service.Service
	var err error
	if spec.App {
		s, err = h.openApp(inv, h.apps[name], spec)
	} else {
		s, err = open(inv, name, spec, &view, &h.deviceLocks, h.yaml, h.hits, log)
	}
	if err != nil {
		log.Warn("service failed", "error", err)
		s = broken(err)
	}
	held := h.holdAs(s, inv, spec)
	held.insight = view
	return held
}

func (h *Host) holdAs(s service.Service, inv *inventory.Inventory, spec inventory.Service) *hosted {
	held := h.hold(s, cmp.Or(spec.Timeout, inv.Limits.CallTime), inv.Limits, rawjson.Marshal(spec))
	held.confined = spec.Sandbox != nil
	return held
}

// put swaps a service in, or out if it is nil, and retires its predecessor.
func (h *Host) put(name string, s *hosted) {
	old := h.running[name]
	if s == nil {
		delete(h.running, name)
		h.set.Put(name, nil)
	} else {
		h.running[name] = s
		h.set.Put(name, s)
	}
	if old != nil {
		h.retiring.Go(func() { old.retire(h.draining) })
	}
}

// Settle waits until each service has had its first try at starting.
func (h *Host) Settle(ctx context.Context) error {
	return service.Until(ctx, h.Watch, h.Settled)
}

// Settled reports whether each service has had its first try at starting.
func (h *Host) Settled() bool {
	for _, name := range h.Names() {
		if s := h.Get(name); s != nil && s.Catalog().State == service.Starting {
			return false
		}
	}
	return true
}

// Shutdown lets calls finish until the context ends, then stops every service.
func (h *Host) Shutdown(ctx context.Context) {
	defer h.awaiting.Wait()
	defer h.stopDraining()
	defer context.AfterFunc(ctx, h.stopDraining)()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLate(nil)
	for name := range h.running {
		h.put(name, nil)
	}
	h.retiring.Wait()
}

// reloadWait is how long a reload waits for changed services to start before it applies the new rules.
const reloadWait = 2 * time.Second

// Reload starts the services that are new or changed, calls commit, and swaps
// them in. The others run on. If commit fails, nothing changes.
func (h *Host) Reload(ctx context.Context, inv *inventory.Inventory, commit func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	specs, err := h.specs(inv)
	if err != nil {
		return err
	}
	fresh, err := h.prepare(ctx, inv, specs)
	// Removed services are hidden first, as the new rules may no longer cover them.
	gone := maps.Clone(h.running)
	maps.DeleteFunc(gone, func(name string, s *hosted) bool {
		_, stays := specs[name]
		return stays || s.spec == nil
	})
	if err == nil {
		for name := range gone {
			h.set.Put(name, nil)
		}
		err = commit()
	}
	if err != nil {
		for name, s := range gone {
			h.set.Put(name, s)
		}
		for _, s := range fresh {
			s.retire(ctx)
		}
		return err
	}
	for name := range gone {
		h.put(name, nil)
	}
	h.dropLate(specs)
	for name, s := range h.running {
		if s.describedBy(specs[name]) { // an edit may have been undone
			s.outdated.Store(nil)
		}
	}
	for name, s := range fresh {
		h.replace(name, s)
	}
	return nil
}

// replace swaps a service in. If the old one is ready, it serves until the new one is,
// unless a changed entry has a sandbox: the old one may reach what that forbids.
func (h *Host) replace(name string, s *hosted) {
	switch old, catalog := h.running[name], s.Catalog(); {
	case old == nil || s.confined && !bytes.Equal(old.spec, s.spec) || old.Catalog().State != service.Ready || catalog.State == service.Ready:
		h.put(name, s)
	case catalog.State == service.Down:
		h.logOf(name, s.journal).Error("the changed service does not start, so the old one still serves", "error", catalog.Error)
		old.fallBehind(s, "its changed entry does not start, so the old one still serves: "+catalog.Error)
		h.retiring.Go(func() { s.retire(h.draining) })
	default:
		h.log.Info("the changed service is still starting, and the old one serves meanwhile", "service", name)
		old.fallBehind(s, "its changed entry is still starting, and the old one serves meanwhile")
		h.late[name] = s
		h.awaiting.Go(func() {
			_ = service.Started(s.retiring, s) // it fails only for one that was dropped
			h.promote(name, s)
		})
	}
}

// promote deals with a late service that has had its first try at starting.
func (h *Host) promote(name string, s *hosted) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.late[name] == s {
		delete(h.late, name)
		h.replace(name, s)
	}
}

// dropLate stops the late services that are not among those wanted.
func (h *Host) dropLate(wanted map[string]inventory.Service) {
	for name, s := range h.late {
		if spec, listed := wanted[name]; !listed || !s.describedBy(spec) {
			delete(h.late, name)
			h.retiring.Go(func() { s.retire(h.draining) })
		}
	}
}

func (h *Host) prepare(ctx context.Context, inv *inventory.Inventory, specs map[string]inventory.Service) (map[string]*hosted, error) {
	fresh := map[string]*hosted{}
	for name, spec := range specs {
		switch old := h.running[name]; {
		case old != nil && old.spec == nil:
			return fresh, spec.At.Errorf("a service is already named %q: rename one of them", name)
		case h.late[name].describedBy(spec):
		case !old.describedBy(spec) || old.Catalog().State == service.Down:
			fresh[name] = h.start(inv, name, spec)
		}
	}
	wait, cancel := context.WithTimeout(ctx, reloadWait)
	defer cancel()
	for name, s := range fresh {
		if old := h.running[name]; old != nil && old.Catalog().State == service.Ready {
			_ = service.Started(wait, s) // a slow one is swapped in later
		}
	}
	return fresh, ctx.Err()
}
