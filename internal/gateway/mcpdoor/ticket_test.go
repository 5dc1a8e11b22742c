package mcpdoor

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
)

func TestSessionOfVersionOneOpens(t *testing.T) {
	var stored struct {
		ID           string
		Record, Note json.RawMessage
	}
	data, _ := os.ReadFile("testdata/session-v1.json")
	if err := json.Unmarshal(data, &stored); err != nil {
		t.Fatal(err)
	}
	secret := []byte("secret")
	if got, ok := (signer{secret, "net", "alice"}).open(stored.ID); !ok || got.Revision != "2025-11-25" || string(got.Capabilities) != `{"roots":{}}` {
		t.Errorf("got %+v", got)
	}
	for _, other := range []signer{{secret, "net", "bob"}, {secret, "", "alice"}, {secret, "neta", "lice"}, {nil, "net", "alice"}} {
		if _, ok := other.open(stored.ID); ok {
			t.Errorf("it opens for %+v", other)
		}
	}
	if r := parseRecord(stored.Record); r.Ended || r.LogLevel != "info" || !slices.Equal(r.Follows, []string{"file:///notes"}) {
		t.Errorf("got %+v", r)
	}
	var n note
	err := json.Unmarshal(stored.Note, &n)
	if again, _ := json.Marshal(n); err != nil || string(again) != string(stored.Note) || n.Version != sharedVersion {
		t.Errorf("the note came back as %s: %v", again, err)
	}
	if !parseRecord([]byte(`{"v":2}`)).Ended {
		t.Error("a later version was taken for this one")
	}
}

func TestOneUserCannotTakeAllSessions(t *testing.T) {
	d := New(nil, limit.Door{Sessions: 8, SessionIdle: time.Hour})
	defer d.Close()
	add := func(user string, n int) (*lease, error) {
		return d.sessions.add(&session{key: user + string(rune('0'+n)), user: user, end: func() {}})
	}
	quiet, _ := add("alice", 0)
	d.sessions.leave(quiet)
	for n := range 20 {
		l, _ := add("bob", n)
		d.sessions.leave(l)
	}
	if d.sessions.find(quiet.key) == nil || len(d.sessions.byKey) != 8 {
		t.Errorf("the table has %v", d.sessions.byKey)
	}
	held := 0
	for n := range 8 {
		if _, err := add("carol", n); err == nil {
			held++
		}
	}
	if _, err := add("alice", 1); held != 6 || err != nil {
		t.Errorf("one user keeps %d busy, and the next gets %v", held, err)
	}
}
