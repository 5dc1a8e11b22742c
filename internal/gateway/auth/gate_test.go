package auth

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"
)

func TestGateFollowsStoredDenials(t *testing.T) {
	tokens, _ := open(t)
	users := NewUsers(tokens.broker)
	if err := users.bucket.Put(t.Context(), denialsKey, must(os.ReadFile("testdata/denials-v1.json"))); err != nil {
		t.Fatal(err)
	}
	g := NewGate(users, slog.New(slog.DiscardHandler))
	defer g.Close()
	g.Refresh(t.Context()) // as a revocation does, perhaps before any request
	told := make(chan string, 1)
	g.Disabled = func(user string) { told <- user }
	after := time.Date(2026, 12, 2, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		user, login string
		issued      time.Time
		want        error
	}{
		{"ann", "", after, errDisabled}, {"bo", "", after, nil}, {"bo", "", after.AddDate(0, 0, -2), errRevoked},
		{"cy", "one", after, errRevoked}, {"cy", "two", after, nil},
	} {
		if err := g.Admit(t.Context(), c.user, c.issued, c.login); !errors.Is(err, c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
	if err := users.Disable(t.Context(), "cy"); err != nil {
		t.Fatal(err)
	}
	if user := <-told; user != "cy" || !errors.Is(g.Admit(t.Context(), "cy", time.Time{}, ""), errDisabled) {
		t.Errorf("the gate was told of %q, and should now refuse cy", user)
	}
}
