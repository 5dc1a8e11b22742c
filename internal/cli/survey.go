package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

// A survey finds out what an inventory's services offer, without serving them.
type survey struct {
	t       term.IO
	apps    []tool.App
	path    string
	seconds float64
	// sites are those of each service that a broker knows of.
	sites map[string]registry.Sites
}

func newSurvey(cmd *cobra.Command, t term.IO, apps []tool.App) *survey {
	s := &survey{t: t, apps: apps}
	inventoryFlag(cmd, &s.path)
	cmd.Flags().Float64Var(&s.seconds, "timeout", 60, "`seconds` that a service has to start")
	return s
}

// A snapshot is a service that only has a catalog.
type snapshot struct{ service.Offer }

func (*snapshot) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return nil, service.Errorf(service.CodeUnavailable, "the service is not running")
}

func put(set *service.Set, name string, catalog *service.Catalog) {
	s := new(snapshot)
	s.Publish(router.Published(catalog))
	set.Put(name, s)
}

// catalogs returns what a running gateway serves, and otherwise what one would
// serve. It starts a copy of each local service, and stops it again.
func (s *survey) catalogs(parent context.Context, inv *inventory.Inventory) (*service.Set, error) {
	ctx, cancel := context.WithTimeout(parent, time.Duration(s.seconds*float64(time.Second)))
	defer cancel()
	for _, warning := range inv.Warnings {
		s.t.Warnf("%s", warning)
	}
	local, err := source.Start(inv, s.apps, func(next service.Handler) service.Handler { return next }, nil, warningLog(s.t))
	if err != nil {
		return nil, err
	}
	defer local.Shutdown(ctx)
	set, served := new(service.Set), map[string]bool{}
	if err := s.addWorkers(ctx, inv, set, served); err != nil {
		s.t.Warnf("cannot ask the workers what they offer: %v", err)
	}
	_ = local.Settle(ctx) // what has not started is out of reach
	for _, name := range local.Names() {
		switch catalog := s.others(inv, name).Union(local.Get(name).Catalog()).Catalog; {
		case served[name]:
			s.warnOfRestart(name, set.Get(name).Catalog(), catalog)
		case catalog.Listed() || set.Get(name) == nil:
			put(set, name, catalog)
			if catalog.State == service.Down && catalog.Stderr != "" {
				s.t.Warnf("%s printed this as it failed to start:%s", name, guard.NewRules(inv, nil).Stderr(name, catalog))
			}
		}
	}
	for _, w := range inv.Broker.Workers {
		for _, name := range w.Services {
			if set.Get(name) == nil {
				put(set, name, &service.Catalog{State: service.Down, Error: "no worker offers it now"})
			}
		}
	}
	put(set, builtin.Name, builtin.New(builtin.Config{}).Catalog())
	return set, context.Cause(parent)
}

// others are the sites of a service but this inventory's own.
func (s *survey) others(inv *inventory.Inventory, name string) registry.Sites {
	return slices.DeleteFunc(slices.Clone(s.sites[name]), func(site registry.Site) bool {
		return site.Name == inv.Name || site.Worker != nil && distance(inv, site.Worker) == ownProcess
	})
}

// warnOfRestart compares a running service with a copy that has just started.
func (s *survey) warnOfRestart(name string, running, fresh *service.Catalog) {
	if fresh.Unlisted {
		return // only a gateway can list it
	}
	if fresh.State != service.Ready {
		s.t.Warnf("%s", oneLine(fmt.Sprintf("%s is running, but a new copy did not start (%s), so a restart may lose it", name, cmp.Or(fresh.Error, "not within --timeout"))))
		return
	}
	now := new(service.Set)
	put(now, name, running)
	for _, c := range new(guard.Lock).Updated(now).DriftOf(name, router.Published(fresh)) {
		s.t.Warnf("%s", oneLine(fmt.Sprintf("a restart would change what is served (%s: %s of %s): after it, run toolfab check and toolfab lock", c.Kind, c.Tool, name)))
	}
}

// addWorkers asks a broker that may have workers, and marks as served what is
// ready in a gateway or in this inventory's own worker. It makes no state folder.
func (s *survey) addWorkers(ctx context.Context, inv *inventory.Inventory, set *service.Set, served map[string]bool) error {
	if _, err := os.Stat(inv.StateDir); len(inv.Broker.URL) == 0 && err != nil {
		return nil // no broker has ever run here
	}
	b, err := broker.Open(ctx, inv, quiet())
	if err != nil {
		return err
	}
	defer b.Close()
	s.sites = map[string]registry.Sites{}
	registry, err := registry.Open(b.Conn(), registry.Options{MaxResult: int(inv.Limits.Result), MaxCatalog: int(inv.Limits.Document), Stores: b.JetStream()})
	if err != nil {
		return err
	}
	defer registry.Close()
	if !b.Embedded() { // else it has only just started, and every site is away
		if err := registry.Settled(ctx); err != nil {
			return err
		}
		for _, name := range registry.Services() {
			if err := s.addService(ctx, inv, registry, name, set, served); err != nil {
				delete(served, name)
				return err
			}
		}
	}
	registry.Recall(ctx)
	for _, absent := range registry.Absent() {
		for _, name := range absent.Services {
			s.sites[name] = registry.Sites(ctx, name)
		}
	}
	return nil
}

// addService adds the catalog that a gateway shows, with what the other sites add to it.
func (s *survey) addService(ctx context.Context, inv *inventory.Inventory, workers *registry.Registry, name string, set *service.Set, served map[string]bool) error {
	var first *service.Catalog
	for _, w := range nearestFirst(inv, workers.Hosts(name)) {
		catalog, err := workers.Catalog(ctx, w, name)
		if err != nil {
			return err
		}
		if first == nil || first.State != service.Ready {
			first = catalog
			served[name] = catalog.State == service.Ready && distance(inv, w) < otherWorker
		}
		s.warnOfDifferences(name, first, w.Name, catalog)
	}
	if s.sites[name] = workers.Sites(ctx, name); first != nil {
		put(set, name, s.sites[name].Union(first).Catalog)
	}
	return nil
}

// A gateway serves its own copy of a service before that of another worker.
const (
	ownProcess = iota
	otherGateway
	otherWorker
)

func distance(inv *inventory.Inventory, w *registry.Worker) int {
	host, _ := os.Hostname()
	_, isGateway := w.Info().Services[builtin.Name]
	switch {
	case w.Name == inv.Name, isGateway && w.Name == cmp.Or(inv.Name, host):
		return ownProcess
	case isGateway:
		return otherGateway
	}
	return otherWorker
}

func nearestFirst(inv *inventory.Inventory, workers []*registry.Worker) []*registry.Worker {
	slices.SortStableFunc(workers, func(a, b *registry.Worker) int { return distance(inv, a) - distance(inv, b) })
	return workers
}

// warnOfDifferences names the tools that a worker defines differently from the
// first, other than by an enum.
func (s *survey) warnOfDifferences(name string, first *service.Catalog, worker string, other *service.Catalog) {
	for _, t := range other.Tools {
		same := false
		if shown := first.Tool(t.Name); shown != nil {
			_, same = schema.Union(shown.Def, t.Def)
		}
		if !t.Private && !same {
			s.t.Warnf("%s", oneLine(fmt.Sprintf("%s of %s differs on worker %s from what gateways publish, so a lock keeps calls from it there", t.Name, name, worker)))
		}
	}
}

// whyUnreachable describes a service that is not ready.
func whyUnreachable(name string, catalog *service.Catalog) string {
	if catalog.Unlisted && catalog.State == service.Ready {
		return name + " lists its tools only once a user has connected, at /connect/" + name + " of a running gateway"
	}
	return fmt.Sprintf("%s is out of reach (%s)", name, cmp.Or(catalog.Error, "it did not start within --timeout"))
}
