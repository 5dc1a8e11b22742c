package registry_test

import (
	"cmp"
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/worker"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

var quiet = slog.New(slog.DiscardHandler)

// A lab is a broker and a gateway's view of it.
type lab struct {
	testing.TB
	address string
	*gateway
}

type gateway struct {
	local    service.Set
	registry *registry.Registry
	*router.Router
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newLab(t testing.TB) *lab {
	inv := inventory.Default()
	inv.StateDir = t.TempDir()
	inv.Broker = inventory.Broker{Token: "sesame", Workers: []inventory.WorkerCredential{{Name: "edge", Token: "side-door", Services: []string{"net"}}}}
	hub := must(broker.Open(t.Context(), inv, quiet))
	t.Cleanup(func() { hub.Close() })
	l := &lab{TB: t, address: hub.Conn().ConnectedAddr()}
	l.gateway = l.newGateway("hub")
	return l
}

func (l *lab) inventory(name, token string) *inventory.Inventory {
	inv := inventory.Default()
	inv.Name, inv.Broker = name, inventory.Broker{URL: []string{l.address}, Token: token}
	return inv
}

func (l *lab) dial(inv *inventory.Inventory) *broker.Broker {
	b := must(broker.Open(l.Context(), inv, quiet))
	l.Cleanup(func() { b.Close() })
	return b
}

func (l *lab) join(inv *inventory.Inventory, services service.Directory) (*worker.Worker, error) {
	return l.joinOn(l.dial(inv).Conn(), inv, services)
}

func (l *lab) joinOn(conn *nats.Conn, inv *inventory.Inventory, services service.Directory) (*worker.Worker, error) {
	w := must(worker.New(l.Context(), conn, inv, services, quiet))
	l.Cleanup(func() { w.Close() })
	return w, w.Join(l.Context())
}

func (l *lab) newGateway(name string) *gateway {
	inv, g := l.inventory(name, "sesame"), new(gateway)
	g.registry = must(registry.Open(l.dial(inv).Conn(), registry.Options{MaxResult: 64 << 20, MaxCatalog: 128 << 20, Alone: true}))
	l.Cleanup(g.registry.Close)
	// Else a worker might announce itself before the broker has this registry's subscriptions.
	if err := g.registry.Settled(l.Context()); err != nil {
		l.Fatal(err)
	}
	g.Router = router.New(g.registry, &g.local, must(l.join(inv, &g.local)), quiet)
	l.Cleanup(g.Close)
	return g
}

// host runs one service, named net, on a new worker.
func (l *lab) host(inv *inventory.Inventory, svc service.Service) *worker.Worker {
	services := new(service.Set)
	services.Put("net", svc)
	w := must(l.join(inv, services))
	if err := l.Refresh(l.Context()); err != nil {
		l.Fatal(err)
	}
	return w
}

func (l *lab) until(what string, condition func() bool) {
	l.Helper()
	changes, stop := service.Changes(l.Watch)
	defer stop()
	roster, stopRoster := service.Changes(l.registry.Watch)
	defer stopRoster()
	for timeout := time.After(30 * time.Second); !condition(); {
		select {
		case <-changes:
		case <-roster:
		case <-timeout:
			l.Fatalf("never saw %s", what)
		}
	}
}

func (g *gateway) call(ctx context.Context, req service.Request) (*service.Reply, error) {
	req.Service = "net"
	if req.Method == "" {
		req.Method, req.Name = service.CallTool, "cli"
	}
	req.Call = cmp.Or(req.Call, new(service.Call))
	if s := g.Get("net"); s != nil {
		req.Call.Tool = s.Catalog().Tool(req.Name)
	}
	return service.Route(g)(ctx, &req)
}

type stub struct {
	service.Offer
	handle service.Handler
}

func (s *stub) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	return s.handle(ctx, req)
}

// newStub has one tool, named cli.
func newStub(handle service.Handler) *stub {
	s := &stub{handle: handle}
	s.Publish(&service.Catalog{State: service.Ready, Tools: []*service.Tool{service.NewTool(service.Definition{Name: "cli"})}})
	return s
}

func saying(text string) *stub {
	return newStub(func(context.Context, *service.Request) (*service.Reply, error) { return service.Text(text), nil })
}

func code(err error) int {
	if err == nil {
		return 0
	}
	return service.AsError(err).Code
}
