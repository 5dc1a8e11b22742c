package registry_test

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/wire"
)

func TestAWorkerOfALaterReleaseIsNamed(t *testing.T) {
	l := newLab(t)
	conn := l.dial(l.inventory("edge", "side-door")).Conn()
	beat := `{"protocol":2,"instance":"A","services":{"net":{}}}`
	if err := conn.Publish(wire.From("edge", wire.Beat), []byte(beat)); err != nil {
		t.Fatal(err)
	}
	l.until("the refusal", func() bool {
		_, err := l.registry.Resolve(t.Context(), "net", "cli", nil)
		return strings.Contains(err.Error(), `worker "edge" speaks protocol 2, and this release speaks 1: upgrade toolfab`)
	})
	if l.registry.Instance("edge", "A") != nil {
		t.Error("it is listed")
	}
}

func TestAStoppingServiceIsNotCalledUnknown(t *testing.T) {
	l := newLab(t)
	if err := l.host(l.inventory("edge", "side-door"), saying("hi")).Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.until("the drain", func() bool { return len(l.registry.Hosts("net")) == 0 })
	if _, err := l.registry.Resolve(t.Context(), "net", "cli", nil); err == nil || !strings.Contains(err.Error(), "is stopping") {
		t.Errorf("got %v", err)
	}
}

func TestAWorkerWithMoreToSayIsListed(t *testing.T) {
	l := newLab(t)
	conn := l.dial(l.inventory("edge", "side-door")).Conn()
	must(wire.Denied(t.Context(), conn, wire.From("edge", wire.Offer, "net"), []byte(`{"instance":"A","state":"ready","novel":[]}`)))
	must(wire.Denied(t.Context(), conn, wire.From("edge", wire.Beat), []byte(`{"protocol":1,"instance":"A","services":["net"],"novel":{}}`)))
	l.until("the worker", func() bool { return len(l.registry.Hosts("net")) == 1 })
}
