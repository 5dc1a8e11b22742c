package source

import (
	"bytes"
	"context"
	"log/slog"

	"github.com/toolfab/toolfab/internal/base/journal"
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
