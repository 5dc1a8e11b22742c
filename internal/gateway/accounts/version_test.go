package accounts

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
)

func TestALaterRecordIsRefused(t *testing.T) {
	inv, ann := inventory.Default(), owner{"ann", "git"}
	inv.StateDir = t.TempDir()
	b, err := broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	s := NewStore(b, func() *inventory.Inventory { return inv })
	if err := s.bucket.Put(t.Context(), ann.key(), []byte(`{"v":2}`)); err != nil {
		t.Fatal(err)
	}
	if _, err := s.read(t.Context(), ann); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("got %v", err)
	}
}
