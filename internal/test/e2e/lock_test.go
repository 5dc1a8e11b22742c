package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// edition is an app whose tools are described by, and answer with, a word.
func edition(word string) tool.App {
	say := func(context.Context, struct{}) (string, error) { return word, nil }
	return tool.NewApp("press",
		tool.Func(say, word, tool.Name("slow"), tool.TasksOptional),
		tool.Func(say, word, tool.Name("held")),
		tool.Func(say, word, tool.Name("each"), tool.OnAll()),
		tool.Func(say, word, tool.Name("unlocked")),
	)
}

func TestNothingRunsWhereAToolDiffersFromTheLock(t *testing.T) {
	t.Parallel()
	address := closedAddress(t)
	g := serve(t, fmt.Sprintf("name: hub\nbroker: {listen: %q, token: a-token-for-this-test}", address)+
		tasking("", "{task: held, action: approve, approvers: [lee]}"), edition("locked"))
	other := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}
	other.start(fmt.Sprintf("name: drifted\nbroker: {url: \"nats://%s\", token: a-token-for-this-test}", address),
		node.Options{WorkerOnly: true, Apps: []tool.App{edition("changed")}})
	roster := g.Jobs().Registry()
	check(t, service.Until(t.Context(), roster.Watch, func() bool { return len(roster.Hosts("press")) == 2 }))

	catalog, err := roster.Catalog(t.Context(), roster.Hosts("press")[1], "press")
	check(t, err)
	tools := guard.LockedTools{}
	for _, name := range []string{"slow", "held", "each"} {
		tools[name] = router.Published(catalog).Tool(name).Def.JSON()
	}
	check(t, (&guard.Lock{Version: 1, Services: map[string]guard.LockedTools{"press": tools}}).Write(guard.LockPath(g.Inventory())))
	g.await("press_unlocked", false)
	g.sees("/readyz", "the lock withholds tools", nil)

	ann := g.agent(g.bearer("ann")...)
	for range 10 {
		contains(t, shown(ann.until(ann.begin("press_slow", "{}"), `"completed"`)), `"text":"locked"`)
		id := ann.begin("press_held", "{}")
		g.decide(ann.approvalOf(id), "approve", http.StatusOK)
		contains(t, shown(ann.until(id, `"completed"`)), `"text":"locked"`)
	}
	each := ann.call("press_each", "{}").Object("structuredContent")
	contains(t, shown(each.Object("hub")), `"result":"locked"`)
	contains(t, shown(each.Object("drifted")), `"result":null`, "toolfab.lock")
}

func TestALockThatCannotBeReadIsAProblemUntilItIsGone(t *testing.T) {
	t.Parallel()
	g := serve(t, "gateway: {naming: short}", edition("locked"))
	path := guard.LockPath(g.Inventory())
	check(t, os.WriteFile(path, []byte("garbage"), 0o600))
	g.sees("/metrics", `toolfab_healthy{part="lock"} 0`, nil)
	check(t, os.Remove(path))
	g.sees("/metrics", `toolfab_healthy{part="lock"} 1`, nil)
}
