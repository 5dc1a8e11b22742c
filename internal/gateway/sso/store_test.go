package sso

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
)

func TestLaterRecordsAreRefused(t *testing.T) {
	inv, ctx := inventory.Default(), t.Context()
	inv.StateDir = t.TempDir()
	b, err := broker.Open(ctx, inv, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	s, id, later := NewStore(b), newID(), []byte(`{"v":2}`)
	if err := errors.Join(s.bucket.Put(ctx, loginsOf("ann")+id, later), s.bucket.Put(ctx, clientKey+id, later)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Logins(ctx); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("a login gave %v", err)
	}
	if _, err := s.client(ctx, id); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("a client gave %v", err)
	}
}
