package source

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// reloadPatience is how long a reload puts off its new rules for services to start.
const reloadPatience = 2 * time.Second

// Reload starts the services that are new or changed, calls commit, and swaps
// them in. The others run on. If commit fails, nothing changes.
func (h *Host) Reload(ctx context.Context, inv *inventory.Inventory, commit func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	fresh, err := h.prepare(ctx, inv)
	// What goes is hidden first, as the new rules may no longer cover it.
	gone := maps.Clone(h.running)
	maps.DeleteFunc(gone, func(name string, s *hosted) bool {
		_, stays := inv.Services[name]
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
	h.dropLate(inv.Services)
	for name, s := range fresh {
		h.replace(name, s)
	}
	return nil
}

// replace swaps a service in, but for one that works only once it works too.
func (h *Host) replace(name string, s *hosted) {
	switch old, catalog := h.running[name], s.Catalog(); {
	case old == nil || old.Catalog().State != service.Ready || catalog.State == service.Ready:
		h.put(name, s)
	case catalog.State == service.Down:
		h.log.Error("the changed service does not start, so the old one still serves", "service", name, "error", catalog.Error)
		h.retiring.Go(func() { s.retire(h.patience) })
	default:
		h.log.Info("the changed service is still starting, and the old one serves meanwhile", "service", name)
		h.late[name] = s
		h.awaiting.Go(func() {
			_ = service.Started(s.retiring, s) // it fails only for one that was dropped
			h.mu.Lock()
			defer h.mu.Unlock()
			if h.late[name] == s {
				delete(h.late, name)
				h.replace(name, s)
			}
		})
	}
}

// dropLate stops the late services that are not among those wanted.
func (h *Host) dropLate(wanted map[string]inventory.Service) {
	for name, s := range h.late {
		if spec, listed := wanted[name]; !listed || !s.describedBy(spec) {
			delete(h.late, name)
			h.retiring.Go(func() { s.retire(h.patience) })
		}
	}
}

func (h *hosted) describedBy(spec inventory.Service) bool {
	return h != nil && bytes.Equal(h.spec, rawjson.Marshal(spec))
}

func (h *Host) prepare(ctx context.Context, inv *inventory.Inventory) (map[string]*hosted, error) {
	fresh := map[string]*hosted{}
	for name, spec := range inv.Services {
		switch old := h.running[name]; {
		case old != nil && old.spec == nil:
			return fresh, spec.At.Errorf("an app is already named %q: rename one of them", name)
		case h.late[name].describedBy(spec):
		case !old.describedBy(spec) || old.Catalog().State == service.Down:
			fresh[name] = h.start(inv, name, spec)
		}
	}
	patience, cancel := context.WithTimeout(ctx, reloadPatience)
	defer cancel()
	for name, s := range fresh {
		if old := h.running[name]; old != nil && old.Catalog().State == service.Ready {
			_ = service.Started(patience, s) // a slow one is swapped in later
		}
	}
	return fresh, ctx.Err()
}
