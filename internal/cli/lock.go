package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

func lockCommand(t term.IO, apps []tool.App) *cobra.Command {
	var prune bool
	cmd := &cobra.Command{
		Use:   "lock",
		Short: "Accept the tools' present definitions, and withhold any that change",
		Long: `Write every tool's definition to toolfab.lock, beside the inventory.

While that file exists, a tool that is new or has changed is withheld. A running
gateway follows the file. toolfab check shows the changes without accepting them.

If a gateway is running, what it serves is locked, with a warning for each tool
that a restart would change.`,
		Args: cobra.NoArgs,
	}
	s := newSurvey(cmd, t, apps)
	cmd.Flags().BoolVar(&prune, "prune", false, "drop the services that neither the inventory nor a worker has")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		inv, old, err := loadLocked(s.path)
		if err != nil {
			return err
		}
		services, err := s.catalogs(cmd.Context(), inv)
		if err != nil {
			return err
		}
		next := old.Updated(services)
		for name := range next.Services {
			if prune && services.Get(name) == nil {
				next.Drop(name)
			}
		}
		if err := next.Write(guard.LockPath(inv)); err != nil {
			return err
		}
		printChanges(t, old.Drift(services))
		reportLock(t, next, services)
		return nil
	}
	return cmd
}

func loadLocked(path string) (*inventory.Inventory, *guard.Lock, error) {
	inv, err := inventory.Load(path)
	if err != nil {
		return nil, nil, err
	}
	locked, err := guard.ReadLock(guard.LockPath(inv))
	return inv, locked, err
}

func printChanges(t term.IO, changes []guard.Change) {
	for _, c := range changes {
		fmt.Fprintf(t.Out, "%s\n%s", oneLine(fmt.Sprintf("%s: %s of %s", c.Kind, c.Tool, c.Service)), term.Escape(c.Diff))
	}
}

func reportLock(t term.IO, locked *guard.Lock, services service.Directory) {
	for _, name := range services.Names() {
		switch catalog := services.Get(name).Catalog(); {
		case catalog.Listed():
		case locked.Services[name] != nil:
			t.Warnf("%s: its entries are kept", whyUnreachable(name, catalog))
		default:
			t.Warnf("%s: its tools will be withheld until you lock again", whyUnreachable(name, catalog))
		}
	}
	tools := 0
	for _, name := range slices.Sorted(maps.Keys(locked.Services)) {
		tools += len(locked.Services[name])
		if services.Get(name) == nil {
			t.Warnf("%s is away: its entries are kept, unless you pass --prune", name)
		}
	}
	fmt.Fprintf(t.Err, "Locked %s of %s in toolfab.lock.\n", count(tools, "tool"), count(len(locked.Services), "service"))
}
