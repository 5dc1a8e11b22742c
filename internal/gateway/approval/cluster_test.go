package approval

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// A cluster reports a lost race with another code, and may answer a read from a replica that lags.
func TestRacingGatewaysOnAClusterRunACallOnce(t *testing.T) {
	t.Parallel()
	var desks []*Desk
	for _, url := range testapp.Cluster(t) {
		desks = append(desks, newDesk(t, url))
	}
	terms := &service.Hold{Approvers: []string{"lee"}, Expire: time.Hour}
	for n := range 5 {
		var runs atomic.Int32
		var calls sync.WaitGroup
		ids := make(chan string, len(desks))
		for _, d := range desks {
			var once sync.Once
			req := &service.Request{Call: new(service.Call), Method: service.CallTool, Name: "cfg", Args: fmt.Appendf(nil, `{"n":%d}`, n), Caller: service.Caller{User: "alice"}}
			req.Meta = req.Meta.With("progressToken", []byte("1"))
			req.Sink = func(n service.Notice) { once.Do(func() { ids <- strings.Fields(n.Params.Text("message"))[3] }) }
			calls.Go(func() {
				defer once.Do(func() { ids <- "none" })
				r, _, err := d.File(t.Context(), req, terms, nil)
				if err != nil {
					t.Error(err)
					return
				}
				reply, err := d.Wait(t.Context(), req, r.ID, time.Time{}, func(context.Context, *service.Request) (*service.Reply, error) {
					runs.Add(1)
					return service.Text("ran"), nil
				})
				if err != nil || reply.Failed() && !strings.Contains(reply.Text(), "used by an identical call") {
					t.Errorf("got %s, %v", rawjson.Marshal(reply), err)
				}
			})
		}
		id := <-ids
		if second, third := <-ids, <-ids; second != id || third != id {
			t.Errorf("identical calls wait for %s, %s and %s", id, second, third)
			t.Cleanup(calls.Wait)
			return
		}
		if _, err := desks[0].Decide(t.Context(), id, service.Caller{User: "lee"}, Approved, ""); err != nil {
			t.Fatal(err)
		}
		if calls.Wait(); runs.Load() != 1 {
			t.Errorf("it ran %d times", runs.Load())
		}
	}
}

func TestALeaderWithoutAMajorityListsNothing(t *testing.T) {
	t.Parallel()
	servers, alice := testapp.ClusterServers(t), service.Caller{User: "alice"}
	d := newDesk(t, servers[0].ClientURL())
	if _, err := d.file(t.Context(), &service.Request{Call: new(service.Call), Name: "cfg", Caller: alice}, &service.Hold{Expire: time.Hour}, nil); err != nil {
		t.Fatal(err)
	}
	stream, err := d.broker.JetStream().Stream(t.Context(), "KV_"+bucketName)
	if err != nil {
		t.Fatal(err)
	}
	leader := slices.IndexFunc(servers, func(s *server.Server) bool { return s.Name() == stream.CachedInfo().Cluster.Leader })
	d = newDesk(t, servers[leader].ClientURL())
	if list, err := d.Pending(t.Context(), alice); err != nil || len(list) != 1 {
		t.Fatalf("got %v, %v", list, err)
	}
	for _, s := range slices.Delete(slices.Clone(servers), leader, leader+1) {
		s.Shutdown()
	}
	time.Sleep(store.QuorumLease) // the passing of time is what is tested
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if list, err := d.Pending(ctx, alice); err == nil || !strings.Contains(err.Error(), "cannot confirm") {
		t.Errorf("got %v, %v", list, err)
	}
}

func TestArgumentsMustFitTheBrokersMessages(t *testing.T) {
	t.Parallel()
	const maxPayload = 16 << 10
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: maxPayload})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	d, terms := newDesk(t, s.ClientURL()), &service.Hold{Approvers: []string{"lee"}, Expire: time.Hour}
	sized := func(n int) *service.Request {
		return &service.Request{Call: new(service.Call), Method: service.CallTool, Name: "cfg", Args: []byte(`{"a":"` + strings.Repeat("x", n-8) + `"}`), Caller: service.Caller{User: "alice"}}
	}
	_, reply, err := d.File(t.Context(), sized(maxPayload), terms, nil)
	if err != nil || !reply.Failed() || !strings.Contains(reply.Text(), "12288 bytes that the broker's max_payload") {
		t.Errorf("got %s, %v", rawjson.Marshal(reply), err)
	}
	r, err := d.file(t.Context(), sized(maxPayload-recordRoom), terms, nil)
	if err == nil {
		_, err = d.Decide(t.Context(), r.ID, service.Caller{User: "lee"}, Approved, strings.Repeat("é", maxReason))
	}
	if err != nil {
		t.Errorf("the largest request cannot be decided: %v", err)
	}
}
