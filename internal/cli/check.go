package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

func checkCommand(t term.IO, apps []tool.App) *cobra.Command {
	var caller service.Caller
	cmd := &cobra.Command{
		Use:   "check [SERVICE TASK [key=value… | JSON]]",
		Short: "Validate an inventory, or explain what would happen to a call",
		Long: `Start an inventory's services and hold its rules against what they offer.

It fails on a rule that matches no tool or field, and on drift from toolfab.lock.
A service that is out of reach is checked against the lock, or else warned about.

Given a call, it explains what the guards would do with it, and calls nothing.
It then fails if the call would be hidden or rejected.`,
		Example: "  toolfab check\n  toolfab check net cli command='show tech' --user alice --group netops",
	}
	s := newSurvey(cmd, t, apps)
	cmd.Flags().StringVar(&caller.User, "user", "", "the `user` who makes the call (default: nobody signed in)")
	cmd.Flags().StringSliceVar(&caller.Groups, "group", nil, "a `group` that the user is in; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 1 || len(args) == 0 && (caller.User != "" || caller.Groups != nil):
			return errors.New("name the call as SERVICE TASK, and an inventory with -i; see toolfab check --help")
		case caller.User == "" && caller.Groups != nil:
			return errors.New("only someone who has signed in has groups: add --user")
		}
		inv, locked, err := loadLocked(s.path)
		if err != nil {
			return err
		}
		services, err := s.catalogs(cmd.Context(), inv)
		if err != nil {
			return err
		}
		fillFromLock(t, services, locked)
		if len(args) > 0 {
			return explain(t, inv, services, caller, args)
		}
		return validate(t, s.path, inv, services, locked)
	}
	return cmd
}

// fillFromLock uses the lock's record for each service that is unreachable.
func fillFromLock(t term.IO, services *service.Set, locked *guard.Lock) {
	if locked != nil {
		for _, name := range slices.Sorted(maps.Keys(locked.Services)) {
			if services.Get(name) == nil {
				put(services, name, &service.Catalog{State: service.Down, Error: "it is only in the lock"})
			}
		}
	}
	for _, name := range services.Names() {
		catalog := services.Get(name).Catalog()
		if catalog.State == service.Ready {
			continue
		}
		if record := locked.Catalog(name); record != nil {
			t.Warnf("%s: checking against toolfab.lock", whyUnreachable(name, catalog))
			put(services, name, record)
		} else {
			t.Warnf("%s: its rules cannot be checked", whyUnreachable(name, catalog))
		}
	}
}

func validate(t term.IO, path string, inv *inventory.Inventory, services service.Directory, locked *guard.Lock) error {
	var faults []string
	for _, err := range []error{broker.Check(inv.Broker), auth.CheckExposure(inv.Gateway.Listen, inv.Gateway.Auth)} {
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", path, err))
		}
	}
	for _, finding := range guard.Lint(inv, services) {
		if finding.Warning {
			t.Warnf("%s", finding.Message)
		} else {
			faults = append(faults, finding.Message)
		}
	}
	if drift := locked.Drift(services); len(drift) > 0 {
		printChanges(t, drift)
		faults = append(faults, fmt.Sprintf("drift from toolfab.lock in %s: read the diff, then run toolfab lock", count(len(drift), "tool")))
	}
	for _, fault := range faults {
		fmt.Fprintln(t.Err, "error:", oneLine(fault))
	}
	if len(faults) > 0 {
		return term.ErrSilent
	}
	_, err := fmt.Fprintf(t.Out, "%s is valid: %s, %s.\n", path, count(len(services.Names())-1, "service"), count(len(inv.Gateway.Tools.Scopes()), "rule"))
	return err
}
