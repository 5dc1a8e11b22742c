// Package source runs the services of one process: it starts them from an
// inventory, holds each to its limits, and replaces them without losing a call.
package source

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// A Host is the [service.Directory] of the local services.
type Host struct {
	service.Directory

	set  service.Set
	wrap service.Middleware
	log  *slog.Logger

	mu      sync.Mutex
	running map[string]*hosted
	// late holds the services that are still starting, to replace one that works.
	late     map[string]*hosted
	awaiting sync.WaitGroup

	// retiring holds the services that a reload replaced, until they are idle.
	retiring sync.WaitGroup
	patience context.Context
	giveUp   context.CancelFunc
}

// Start starts the apps and the inventory's services, each inside wrap. A service
// that cannot start is listed as down; only a fault in the program is an error.
func Start(inv *inventory.Inventory, apps []tool.App, wrap service.Middleware, log *slog.Logger) (*Host, error) {
	h := &Host{wrap: wrap, log: log, running: map[string]*hosted{}, late: map[string]*hosted{}}
	h.Directory = &h.set
	h.patience, h.giveUp = context.WithCancel(context.Background())
	for _, app := range apps {
		if err := h.addApp(inv, app); err != nil {
			h.Shutdown(context.Background())
			return nil, err
		}
	}
	for name, spec := range inv.Services {
		h.put(name, h.start(inv, name, spec))
	}
	return h, nil
}

func (h *Host) addApp(inv *inventory.Inventory, app tool.App) error {
	s, err := NewApp(app)
	if err != nil {
		return err
	}
	name := app.Name()
	if _, listed := inv.Services[name]; listed || h.Get(name) != nil || name == inventory.BuiltinService {
		return fmt.Errorf("the app %q has the name of another service: rename one of them", name)
	}
	h.Add(inv, name, s)
	return nil
}

// Add hosts a service that no inventory describes, such as the built-in one.
func (h *Host) Add(inv *inventory.Inventory, name string, s service.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.put(name, h.hold(s, inv.Limits.CallTime, inv.Limits, nil))
}

func (h *Host) start(inv *inventory.Inventory, name string, spec inventory.Service) *hosted {
	log := h.log.With("service", name)
	s, err := open(inv, name, spec, log)
	if err != nil {
		log.Warn("service failed", "error", err)
		s = broken(err)
	}
	return h.hold(s, cmp.Or(spec.Timeout, inv.Limits.CallTime), inv.Limits, rawjson.Marshal(spec))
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
		h.retiring.Go(func() { old.retire(h.patience) })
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
	defer h.giveUp()
	defer context.AfterFunc(ctx, h.giveUp)()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dropLate(nil)
	for name := range h.running {
		h.put(name, nil)
	}
	h.retiring.Wait()
}
