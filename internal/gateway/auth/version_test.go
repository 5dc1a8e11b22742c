package auth

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

// The list may name anyone, so nobody is let in, and it is not written over.
func TestALaterListOfDisabledUsersIsRefused(t *testing.T) {
	tokens, _ := open(t)
	users := NewUsers(tokens.broker)
	must(0, users.bucket.Put(t.Context(), denialsKey, []byte(`{"v":2}`)))
	if err := users.Disable(t.Context(), "ann"); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("disabling gave %v", err)
	}
	g := NewGate(users, slog.New(slog.DiscardHandler))
	defer g.Close()
	if g.Admit(t.Context(), "bo", time.Now(), "") == nil {
		t.Error("a user was let in")
	}
}
