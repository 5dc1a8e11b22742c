package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/inventory"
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

// catalogs starts the local services, reads their offers and those of any
// workers, and stops them again.
func (s *survey) catalogs(parent context.Context, inv *inventory.Inventory) (*service.Set, error) {
	ctx, cancel := context.WithTimeout(parent, time.Duration(s.seconds*float64(time.Second)))
	defer cancel()
	for _, warning := range inv.Warnings {
		s.t.Warnf("%s", warning)
	}
	local, err := source.Start(inv, s.apps, func(next service.Handler) service.Handler { return next }, warningLog(s.t))
	if err != nil {
		return nil, err
	}
	defer local.Shutdown(ctx)
	set := new(service.Set)
	if err := s.addWorkers(ctx, inv, set); err != nil {
		s.t.Warnf("cannot ask the workers what they offer: %v", err)
	}
	_ = local.Settle(ctx) // what has not started is out of reach
	for _, name := range local.Names() {
		if catalog := local.Get(name).Catalog(); catalog.State == service.Ready || set.Get(name) == nil {
			put(set, name, catalog)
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

// addWorkers asks a broker that may have workers. It makes no state folder.
func (s *survey) addWorkers(ctx context.Context, inv *inventory.Inventory, set *service.Set) error {
	if _, err := os.Stat(inv.StateDir); len(inv.Broker.URL) == 0 && err != nil {
		return nil // no broker has ever run here
	}
	b, err := broker.Open(ctx, inv, quiet())
	if err != nil {
		return err
	}
	defer b.Close()
	if b.Embedded() {
		return nil // it has only just started
	}
	registry, err := registry.Open(b.Conn(), registry.Options{MaxResult: int(inv.Limits.Result), MaxCatalog: int(inv.Limits.Document)})
	if err != nil {
		return err
	}
	defer registry.Close()
	if err := registry.Settled(ctx); err != nil {
		return err
	}
	for _, name := range registry.Services() {
		var first *service.Catalog // the one that a gateway shows
		for _, w := range registry.Hosts(name) {
			catalog, err := registry.Catalog(ctx, w, name)
			if err != nil {
				return err
			}
			if first == nil || first.State != service.Ready {
				first = catalog
			}
			s.warnOfDifferences(name, first, w.Name, catalog)
		}
		if first != nil {
			put(set, name, first)
		}
	}
	return nil
}

// warnOfDifferences names the tools that a worker defines differently from the first.
func (s *survey) warnOfDifferences(name string, first *service.Catalog, worker string, other *service.Catalog) {
	for _, t := range other.Tools {
		if !t.Private && !t.Same(first.Tool(t.Name)) {
			s.t.Warnf("%s", oneLine(fmt.Sprintf("%s of %s differs on worker %s from what gateways publish, so a lock keeps calls from it there", t.Name, name, worker)))
		}
	}
}

// whyUnreachable describes a service that is not ready.
func whyUnreachable(name string, catalog *service.Catalog) string {
	return fmt.Sprintf("%s is out of reach (%s)", name, cmp.Or(catalog.Error, "it did not start within --timeout"))
}
