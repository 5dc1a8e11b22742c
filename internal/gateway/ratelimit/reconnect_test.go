package ratelimit

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A link dials only while it is up.
type link struct{ down atomic.Bool }

func (l *link) Dial(network, address string) (net.Conn, error) {
	if l.down.Load() {
		return nil, net.ErrClosed
	}
	return net.Dial(network, address)
}

func TestAGatewayThatComesBackTellsOneThatStartedMeanwhile(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true})
	check(err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	share := func(l *link) (*Meter, *nats.Conn) {
		conn, err := nats.Connect(broker.ClientURL(), nats.SetCustomDialer(l), nats.MaxReconnects(-1), nats.ReconnectWait(time.Millisecond), nats.ReconnectJitter(0, 0))
		check(err)
		t.Cleanup(conn.Close)
		m := new(Meter)
		stop, err := m.Share(conn)
		check(err)
		t.Cleanup(stop)
		check(conn.Flush())
		return m, conn
	}
	var cut link
	old, conn := share(&cut)
	key := bucketKey{"quota", 10, time.Hour, "ann"}
	old.charge(report{Spent: []spending{{key, 7}}}, time.Now())
	cut.down.Store(true)
	check(conn.ForceReconnect())
	started, _ := share(new(link))
	cut.down.Store(false)
	for deadline := time.Now().Add(time.Minute); len(started.totals(time.Now())) == 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if got := started.totals(time.Now()); len(got) != 1 || got[0] != (spending{key, 7}) {
		t.Errorf("the new gateway counts %v", got)
	}
}
