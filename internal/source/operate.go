package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// An insight is what an operator can learn of a service, besides its catalog.
type insight struct {
	// journal passes from a service to its successor.
	journal *journal.Journal
	// probe looks for what would fail the calls of a ready service. It may be nil.
	probe func(context.Context) service.Finding
}

// logOf returns a service's log, whose warnings also go to its journal.
func (h *Host) logOf(name string, j *journal.Journal) *slog.Logger {
	own := slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelWarn})
	return slog.New(slog.NewMultiHandler(h.log.With("service", name).Handler(), own))
}

// fallBehind notes why a successor has not taken over, unless that has the same entry.
func (h *hosted) fallBehind(successor *hosted, why string) {
	if !bytes.Equal(h.spec, successor.spec) {
		h.outdated.Store(&why)
	}
}

// current does not take the mutex, which a reload holds for seconds.
func (h *Host) current(name string) (*hosted, error) {
	if s, ok := h.Get(name).(*hosted); ok {
		return s, nil
	}
	return nil, service.NotRunning(name)
}

// Examine says how a service is doing now. It takes two seconds at most.
func (h *Host) Examine(ctx context.Context, name string) service.Finding {
	s, err := h.current(name)
	if err != nil {
		return service.Finding{State: service.Down, Error: err.Error()}
	}
	if catalog := s.Catalog(); catalog.State != service.Ready {
		return service.Finding{State: catalog.State, Error: catalog.Error}
	}
	found := service.Finding{State: service.Ready}
	if s.probe != nil {
		found = s.probe(ctx)
	}
	switch why := s.outdated.Load(); {
	case why == nil:
	case found.State == service.Ready:
		found = service.Finding{State: service.Degraded, Error: *why}
	default:
		found.Error += "; " + *why
	}
	return found
}

// ReadLog returns what a service has printed since a cursor. It has met no guardrail.
func (h *Host) ReadLog(ctx context.Context, name string, from journal.Cursor) (journal.Excerpt, error) {
	s, err := h.current(name)
	if err != nil {
		return journal.Excerpt{}, err
	}
	return s.journal.Read(ctx, from)
}

// Restart replaces a service as a reload would, from the inventory in force, and
// waits until the new one is ready. The old one finishes its calls.
func (h *Host) Restart(ctx context.Context, name string, inForce func() *inventory.Inventory) error {
	s, err := h.startAgain(name, inForce)
	if err != nil {
		return err
	}
	if service.Started(ctx, s) != nil {
		return errors.New("it is still starting: toolfab status says when it is ready")
	}
	h.promote(name, s)
	now, _ := h.current(name)
	switch catalog := s.Catalog(); {
	case catalog.State == service.Ready:
		return nil
	case now != s:
		return fmt.Errorf("the new one does not start, so the old one still serves: %s", catalog.Error)
	default:
		return fmt.Errorf("it does not start: %s", catalog.Error)
	}
}

func (h *Host) startAgain(name string, inForce func() *inventory.Inventory) (*hosted, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	inv := inForce() // a reload changes it under this mutex
	spec, listed := inv.Services[name]
	switch {
	case h.running[name] == nil:
		return nil, service.NotRunning(name)
	case !listed || spec.App:
		return nil, errors.New("it is part of the program: restart the process instead")
	case h.late[name] != nil:
		return h.late[name], nil
	}
	h.logOf(name, h.running[name].journal).Warn("an operator restarts the service")
	s := h.start(inv, name, spec)
	h.replace(name, s)
	return s, nil
}
