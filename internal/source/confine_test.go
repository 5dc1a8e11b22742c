package source

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func TestASandboxThatFailsLeavesNoUnconfinedService(t *testing.T) {
	with := func(sandbox *inventory.Sandbox) *inventory.Inventory {
		inv := inventory.Default()
		inv.Services = map[string]inventory.Service{"s": {Commands: map[string]inventory.CommandTool{"t": {Run: []string{"date"}}}, Sandbox: sandbox}}
		return inv
	}
	h, err := Start(with(nil), nil, func(next service.Handler) service.Handler { return next }, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer h.Shutdown(t.Context())
	missing := &inventory.Sandbox{Read: []string{filepath.Join(t.TempDir(), "missing")}}
	if err := h.Reload(t.Context(), with(missing), func() error { return nil }); err != nil {
		t.Fatal(err)
	}
	if c := h.Get("s").Catalog(); c.State != service.Down || !strings.HasPrefix(c.Error, "sandbox: ") {
		t.Errorf("the service is %v: %s", c.State, c.Error)
	}
}

func TestASandboxThatCannotKnowItsSecretsDoesNotStart(t *testing.T) {
	spec := inventory.Service{Sandbox: &inventory.Sandbox{Read: []string{t.TempDir()}, HostsFault: "hosts.yaml:1: broken"}}
	if _, err := confine(inventory.Default(), "s", spec, nil, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "hosts.yaml:1: broken") {
		t.Errorf("got %v", err)
	}
}
