package cli

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A turn lets commands that run at once share the inventory that the first of
// them starts. Where the state folder takes no locks, each is on its own.
type turn struct {
	// choosing is held alone, while a command attaches or starts the inventory.
	choosing *flock.Flock
	// using is shared by the commands under way, and held alone to stop it.
	using *flock.Flock
}

const lockPoll = 5 * time.Millisecond

// takeTurn waits until no other command is starting or stopping the inventory.
func takeTurn(ctx context.Context, stateDir string) *turn {
	_ = os.MkdirAll(stateDir, 0o700)
	t := &turn{flock.New(filepath.Join(stateDir, "start.lock")), flock.New(filepath.Join(stateDir, "use.lock"))}
	_, _ = t.choosing.TryLockContext(ctx, lockPoll)
	_, _ = t.using.TryRLockContext(ctx, lockPoll)
	return t
}

// chosen lets the next command in. One that is open-ended, as a prompt is,
// does not keep another's inventory running.
func (t *turn) chosen(openEnded bool) {
	_ = t.choosing.Unlock()
	if openEnded {
		_ = t.using.Unlock()
	}
}

// outlast waits for the other commands, and keeps new ones out until end.
func (t *turn) outlast(ctx context.Context, slow func()) {
	_ = t.using.Unlock()
	defer time.AfterFunc(time.Second, slow).Stop()
	_, _ = t.using.TryLockContext(ctx, lockPoll)
}

func (t *turn) end() {
	_ = t.choosing.Unlock()
	_ = t.using.Unlock()
}
