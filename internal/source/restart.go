package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// stopFirstDrain is how long calls have to finish on a service that must stop
// before its replacement starts. It is short because new calls fail meanwhile.
const stopFirstDrain = 10 * time.Second

// Restart replaces a service as a reload would, from the inventory in force, and
// waits until the new one is ready. The old one serves until then, unless
// stopFirst is set for a server that holds a lock or a port.
func (h *Host) Restart(ctx context.Context, name string, stopFirst bool, inForce func() *inventory.Inventory) error {
	if stopFirst {
		stopped, err := h.stop(name, inForce)
		if err != nil {
			return err
		}
		<-stopped // even if the operator leaves, so that the service does not stay stopped
	}
	s, err := h.startAgain(name, inForce)
	if err != nil {
		return err
	}
	if service.Started(ctx, s) != nil {
		return errors.New("it is still starting: toolfab status says when it is ready")
	}
	h.promote(name, s)
	catalog := s.Catalog()
	if catalog.State == service.Ready {
		if found := h.Examine(ctx, name); found.State == service.Down {
			return fmt.Errorf("it was restarted, but is down: %s", found.Error)
		}
		return nil
	}
	if now, _ := h.current(name); now == s {
		return fmt.Errorf("it does not start: %s", catalog.Error)
	}
	s.retire(ctx) // or one of its retries could take the lock from the next restart
	var hint string
	if catalog.Kind == service.MCP && inForce().Services[name].URL == "" {
		hint = "\nif the old one holds a lock or a port that the new one needs, add --stop-first"
	}
	return fmt.Errorf("the new one does not start, so the old one still serves: %s%s", catalog.Error, hint)
}

// restartable returns the entry of a service that an operator may restart.
func (h *Host) restartable(inv *inventory.Inventory, name string) (inventory.Service, error) {
	spec, listed := inv.Services[name]
	switch {
	case h.running[name] == nil:
		return spec, service.NotRunning(name)
	case !listed || spec.App:
		return spec, errors.New("it is part of the program: restart the process instead")
	}
	return spec, nil
}

// stop lists a service as down. The channel is closed once its programs have ended.
func (h *Host) stop(name string, inForce func() *inventory.Inventory) (<-chan struct{}, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	inv := inForce() // a reload changes it under this mutex
	spec, err := h.restartable(inv, name)
	if err != nil {
		return nil, err
	}
	old, late := h.running[name], h.late[name]
	h.logOf(name, old.journal).Warn("an operator stops the service, to start it again")
	down := h.holdAs(broken(errors.New("an operator is restarting it")), inv, spec)
	down.journal = old.journal
	delete(h.late, name)
	h.running[name] = down
	h.set.Put(name, down)
	stopped := make(chan struct{})
	h.retiring.Go(func() {
		defer close(stopped)
		drain, cancel := context.WithTimeout(h.draining, stopFirstDrain)
		defer cancel()
		if late != nil {
			late.retire(drain)
		}
		old.retire(drain)
	})
	return stopped, nil
}

func (h *Host) startAgain(name string, inForce func() *inventory.Inventory) (*hosted, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	inv := inForce() // a reload changes it under this mutex
	spec, err := h.restartable(inv, name)
	if err != nil {
		return nil, err
	}
	if s := h.late[name]; s != nil {
		return s, nil
	}
	h.logOf(name, h.running[name].journal).Warn("an operator restarts the service")
	s := h.start(inv, name, spec)
	h.replace(name, s)
	return s, nil
}
