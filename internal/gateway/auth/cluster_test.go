package auth

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// The server that is left cannot tell whether the others have stopped, or go on without it.
func TestServerWithoutAMajorityVouchesForNoToken(t *testing.T) {
	t.Parallel()
	for _, keepLeader := range []bool{true, false} {
		t.Run(fmt.Sprint("leader=", keepLeader), func(t *testing.T) {
			t.Parallel()
			servers := testapp.ClusterServers(t)
			var stores []*Tokens
			for _, s := range servers {
				inv := inventory.Default()
				inv.Broker.URL = []string{s.ClientURL()}
				b := must(broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler)))
				t.Cleanup(func() { b.Close() })
				stores = append(stores, must(OpenTokens(b)))
			}
			must(stores[0].Add(t.Context(), "hunter2", "alice", nil, 0))
			var left *Tokens
			leader := must(stores[0].broker.JetStream().Stream(t.Context(), "KV_"+bucketName)).CachedInfo().Cluster.Leader
			for i, s := range servers {
				must(stores[i].Use(t.Context(), "hunter2"))
				if (s.Name() == leader) == keepLeader {
					left = stores[i]
				}
			}
			for i, s := range servers {
				if stores[i] != left {
					s.Shutdown()
				}
			}
			time.Sleep(store.QuorumLease) // the passing of time is what is tested
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if _, err := left.Inspect(ctx, "hunter2"); err == nil || IsRefusal(err) {
				t.Errorf("got %v", err)
			}
		})
	}
}
