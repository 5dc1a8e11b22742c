package guard

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

type idle struct{ service.Offer }

func (*idle) Handle(context.Context, *service.Request) (*service.Reply, error) { return nil, nil }

func TestFollowLogsADeadRuleOnceItsServiceIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inv, net, services := inventory.Default(), new(idle), new(service.Set)
		inv.Gateway.Tools.Policy = []inventory.PolicyRule{{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"cfg"}}}}}
		services.Put("net", net)
		var log bytes.Buffer
		advice := func() []string { return []string{"shorten the names"} }
		defer FollowLint(func() *inventory.Inventory { return inv }, services, new(service.Signal).Watch, advice, slog.New(slog.NewTextHandler(&log, nil)))()
		for _, want := range []int{0, 1, 1} {
			time.Sleep(time.Minute)
			synctest.Wait()
			if got := strings.Count(log.String(), "matches no tool"); got != want {
				t.Errorf("want %d warnings in %q", want, &log)
			}
			if got := strings.Count(log.String(), "shorten the names"); got != 1 {
				t.Errorf("want the advice once in %q", &log)
			}
			net.Publish(&service.Catalog{State: service.Ready})
		}
	})
}
