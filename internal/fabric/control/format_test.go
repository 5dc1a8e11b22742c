package control

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// writesBack checks that a message is read whole, and written as it was.
func writesBack[T any](t *testing.T, stored json.RawMessage) {
	t.Helper()
	message := new(T)
	if err := json.Unmarshal(stored, message); err != nil || string(rawjson.Marshal(message)) != string(stored) {
		t.Errorf("%s came back as %s, %v", stored, rawjson.Marshal(message), err)
	}
}

func TestVersionOneMessages(t *testing.T) {
	var stored struct{ Arguments, Inspection, Excerpt json.RawMessage }
	if data, err := os.ReadFile("testdata/v1.json"); err != nil || json.Unmarshal(data, &stored) != nil {
		t.Fatal("the fixture is unreadable:", err)
	}
	writesBack[arguments](t, stored.Arguments)
	writesBack[Inspection](t, stored.Inspection)
	writesBack[journal.Excerpt](t, stored.Excerpt)
}
