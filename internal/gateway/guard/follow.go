package guard

import (
	"context"
	"time"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/service"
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
	locked, err := ReadLock(path)
	g.update(func(old *Rules) *Rules {
		if err != nil {
			g.config.Log.Error("cannot read the lock, so no tool is newly accepted", "error", err)
			if locked = old.lock; locked == nil {
				locked = new(Lock)
			}
		}
		return NewRules(old.inventory, locked)
	})
}

// report logs each withheld tool that is not among those reported before.
func (g *Guard) report(before map[Change]bool) map[Change]bool {
	now := map[Change]bool{}
	for _, change := range g.Drift() {
		if now[change] = true; !before[change] && change.Kind != ToolRemoved {
			g.config.Log.Warn("a tool is withheld because it is not as in toolfab.lock: read the diff, then run toolfab lock",
				"service", change.Service, "tool", change.Tool, "kind", change.Kind, "diff", change.Diff)
		}
	}
	return now
}
