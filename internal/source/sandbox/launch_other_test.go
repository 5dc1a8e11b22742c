//go:build !linux

package sandbox

import (
	"errors"
	"testing"

	"github.com/toolfab/toolfab/internal/inventory"
)

func TestRefusedOffLinux(t *testing.T) {
	if _, err := New(inventory.Sandbox{}, "", nil); !errors.Is(err, errSystem) {
		t.Errorf("got %v", err)
	}
}
