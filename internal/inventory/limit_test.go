package inventory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOversizedFileNamesItsLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, int64(Default().Limits.Config)+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "limits.config") {
		t.Error(err)
	}
}
