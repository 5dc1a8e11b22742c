package guard

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// settle lets a start or a reload finish before its rules are judged.
const settle = time.Second

// FollowLint logs each fault once, as services and rules change, so that a rule
// which guards nothing does not go unnoticed on a running gateway.
func FollowLint(inv func() *inventory.Inventory, services service.Directory, watchRules func(func()) func(), log *slog.Logger) (stop func()) {
	var signal service.Signal
	changes, _ := service.Changes(signal.Watch)
	stopServices, stopRules := services.Watch(signal.Fire), watchRules(signal.Fire)
	signal.Fire()
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() {
		for logged := map[Finding]bool{}; ; {
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
			select {
			case <-time.After(settle):
				logged = report(Lint(inv(), services), logged, log)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		stopServices()
		stopRules()
		cancel()
		follower.Wait()
	}
}

func report(findings []Finding, before map[Finding]bool, log *slog.Logger) map[Finding]bool {
	now := map[Finding]bool{}
	for _, f := range findings {
		if now[f] = true; !f.Warning && !before[f] {
			log.Warn("a rule has a fault that toolfab check would fail on", "fault", f.Message)
		}
	}
	return now
}
