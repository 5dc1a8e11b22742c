package registry

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/wire"
)

func TestStoredSite(t *testing.T) {
	stored, err := os.ReadFile("testdata/site-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	site, err := parseSite(stored)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := wire.Verbatim(site); !bytes.Equal(again, bytes.TrimSpace(stored)) {
		t.Errorf("it is now stored as %s", again)
	}
	if _, err := parseSite([]byte(`{"v":2,"catalog":[]}`)); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("a later version gave %v", err)
	}
}
