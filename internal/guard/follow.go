package guard

import (
	"context"
	"time"

	"github.com/toolfab/toolfab/internal/guard/lock"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/textfile"
)

const lockPoll = 250 * time.Millisecond

// followLock rereads the lock when it changes, and reports what it withholds.
func (g *Guard) followLock(ctx context.Context, path, seen string) {
	changes, stop := service.Changes(g.config.Services.Watch)
	defer stop()
	poll := time.NewTicker(lockPoll)
	defer poll.Stop()
	for reported := g.report(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-changes:
		case <-poll.C:
			now := textfile.Stamp(path)
			if now == seen {
				continue
			}
			seen = now
			g.reread(path)
		}
		reported = g.report(reported)
	}
}

func (g *Guard) reread(path string) {
	locked, err := lock.Read(path)
	g.update(func(old *ruleset) *ruleset {
		if err != nil {
			g.config.Log.Error("cannot read the lock, so no tool is newly accepted", "error", err)
			if locked = old.lock; locked == nil {
				locked = new(lock.Lock)
			}
		}
		return newRuleset(old.inventory, locked)
	})
}

// report logs each withheld tool that is not among those reported before.
func (g *Guard) report(before map[lock.Change]bool) map[lock.Change]bool {
	now := map[lock.Change]bool{}
	for _, change := range g.Drift() {
		if now[change] = true; !before[change] && change.Kind != lock.Removed {
			g.config.Log.Warn("a tool is withheld because it is not as in toolfab.lock: read the diff, then run toolfab lock",
				"service", change.Service, "tool", change.Tool, "kind", change.Kind, "diff", change.Diff)
		}
	}
	return now
}
