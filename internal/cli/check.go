package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/ranking"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// A check is one run of toolfab check.
type check struct {
	*survey
	caller             service.Caller
	claims, cases      string
	toolset            string
	json, list, replay bool

	inv      *inventory.Inventory
	lock     *guard.Lock
	rules    *guard.Rules
	services *service.Set
	// warnings are also in the JSON of a validation.
	warnings []string
}

func checkCommand(t term.IO, apps []tool.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [SERVICE TASK [key=value… | JSON]]",
		Short: "Validate an inventory, or try its rules",
		Long: `Start an inventory's services and hold its rules against what they offer.

It fails on a rule, override or selector that matches nothing, and on drift from
toolfab.lock. A service that is out of reach is checked against the lock, or else
warned about.

Given a call, it explains what the guards would do with it, and calls nothing.
It then fails if the call would be hidden or rejected.

--cases runs a file of expected verdicts against toolfab.lock. It starts no
service and needs no secret. --replay lists the calls in the audit log whose
verdict the inventory would change.`,
		Example: `  toolfab check
  toolfab check net cli command='show tech' --user alice --group netops
  toolfab check --list --user alice --group netops
  toolfab check --cases cases.yaml
  toolfab check --replay`,
	}
	c := &check{survey: newSurvey(cmd, t, apps)}
	flags := cmd.Flags()
	flags.StringVar(&c.caller.User, "user", "", "the `user` who makes the call (default: nobody signed in)")
	flags.StringSliceVar(&c.caller.Groups, "group", nil, "a `group` that the user is in; may be repeated")
	flags.StringVar(&c.claims, "claims", "", "the user's claims, as a `JSON` object")
	flags.StringVar(&c.toolset, "toolset", "", "with --list or a call, go through the toolset of this `name`")
	flags.BoolVar(&c.list, "list", false, "show what the user sees")
	flags.StringVar(&c.cases, "cases", "", "run a YAML `file` of calls and their expected verdicts")
	flags.BoolVar(&c.replay, "replay", false, "judge the audit log's calls again, and show those whose verdict would change")
	flags.BoolVar(&c.json, "json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("list", "cases", "replay")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := c.run(cmd.Context(), args)
		if err != nil && c.json && !errors.Is(err, term.ErrSilent) {
			_ = c.printJSON(validation{Errors: []string{err.Error()}, Warnings: []string{}, Drift: []guard.Change{}}) // the error is what matters
		}
		return err
	}
	return cmd
}

func (c *check) run(ctx context.Context, args []string) (err error) {
	if err := c.checkUsage(args); err != nil {
		return err
	}
	if c.cases != "" {
		return c.runCases()
	}
	if c.inv, c.lock, err = loadLocked(c.path); err != nil {
		return err
	}
	if c.services, err = c.catalogs(ctx, c.inv); err != nil {
		return err
	}
	c.fillFromLock()
	c.rules = guard.NewRules(c.inv, c.lock)
	switch {
	case c.list:
		return c.showList()
	case c.replay:
		return c.runReplay()
	case len(args) > 0:
		return c.explain(args)
	}
	return c.validate(ctx)
}

func (c *check) checkUsage(args []string) (err error) {
	named := c.caller.User != "" || c.caller.Groups != nil || c.claims != ""
	switch {
	case len(args) > 0 && (c.list || c.replay || c.cases != ""):
		return errors.New("--list, --cases and --replay take no call; name an inventory with -i")
	case named && (c.replay || c.cases != ""):
		return errors.New("--cases and --replay take their users from the file: leave out --user, --group and --claims")
	case len(args) == 1 || len(args) == 0 && named && !c.list:
		return errors.New("name the call as SERVICE TASK, and an inventory with -i; see toolfab check --help")
	case c.toolset != "" && !c.list && len(args) == 0:
		return errors.New("--toolset needs --list or a call; a case names its own with the key toolset")
	case c.caller.User == "" && named:
		return errors.New("only someone who has signed in has groups or claims: add --user")
	case c.claims == "":
		return nil
	}
	claims, err := schema.ArgumentObject([]byte(c.claims))
	if err != nil {
		return fmt.Errorf("--claims: %w", err)
	}
	c.caller.Claims = claims.JSON()
	return nil
}

func (c *check) warnf(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
	c.t.Warnf(format, args...)
}

func (c *check) printJSON(report any) error {
	_, err := fmt.Fprintf(c.t.Out, "%s\n", rawjson.Marshal(report))
	return err
}

// plan is of a service that the survey has found.
func (c *check) plan(req *service.Request) *guard.Plan {
	return c.rules.Plan(req.Caller, c.services.Get(req.Service).Catalog(), req.Method, req.Service, req.Name)
}

// outsideToolset is the verdict on a target that the named toolset lacks. It
// stops nothing if the toolset has the target, or if none is named.
func (c *check) outsideToolset(name string, plan *guard.Plan) (service.Verdict, error) {
	if name == "" {
		return service.Verdict{}, nil
	}
	set, err := findToolset(c.inv, name)
	if err != nil || plan.InToolset(set) {
		return service.Verdict{}, err
	}
	return service.Verdict{Rule: "toolset " + name, Hidden: true}, nil
}

// verdictWord is one of the words that a case expects.
func verdictWord(v service.Verdict) string {
	switch {
	case v.Stops():
		return inventory.Reject
	case v.Approvers != nil:
		return inventory.Approve
	}
	return inventory.Allow
}

// fillFromLock uses the lock's record for each service that is unreachable.
func (c *check) fillFromLock() {
	services, locked := c.services, c.lock
	if locked != nil {
		for _, name := range slices.Sorted(maps.Keys(locked.Services)) {
			if services.Get(name) == nil {
				put(services, name, &service.Catalog{State: service.Down, Error: "it is only in the lock"})
			}
		}
	}
	for _, name := range services.Names() {
		catalog := services.Get(name).Catalog()
		if catalog.Listed() {
			continue
		}
		if record := locked.Catalog(name); record != nil {
			c.warnf("%s: checking against toolfab.lock", whyUnreachable(name, catalog))
			put(services, name, record)
		} else {
			c.warnf("%s: its rules cannot be checked", whyUnreachable(name, catalog))
		}
	}
}

// A validation is the JSON of toolfab check alone.
type validation struct {
	Valid    bool           `json:"valid"`
	Errors   []string       `json:"errors"`
	Warnings []string       `json:"warnings"`
	Drift    []guard.Change `json:"drift"`
}

// checkHostFiles makes a wrong host file a fault, where its service would only be down.
func (c *check) checkHostFiles() []string {
	faults := []string{}
	for _, name := range slices.Sorted(maps.Keys(c.inv.Services)) {
		if devices := c.inv.Services[name].Devices; devices != nil {
			_, warnings, err := devices.Read()
			if err != nil {
				faults = append(faults, err.Error())
			}
			c.warnings = append(c.warnings, warnings...) // the service printed them as it started
		}
	}
	return faults
}

func (c *check) validate(ctx context.Context) error {
	faults := c.checkHostFiles()
	for _, err := range []error{
		broker.Check(c.inv.Broker), auth.CheckExposure(c.inv.Gateway.Listen, c.inv.Gateway.Auth),
		ranking.Check(c.inv.Gateway.Ranking), builtin.CheckScripts(&c.inv.Gateway),
	} {
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", c.path, err))
		}
	}
	providerFaults, warnings := auth.CheckProviders(ctx, c.inv.Gateway.Auth)
	for _, err := range providerFaults {
		faults = append(faults, fmt.Sprintf("%s: %v", c.path, err))
	}
	for _, err := range warnings {
		c.warnf("%v", err)
	}
	for _, warning := range c.inv.Exposures() {
		c.warnf("%s", warning)
	}
	for _, finding := range guard.Lint(c.inv, c.services) {
		if finding.Warning {
			c.warnf("%s", finding.Message)
		} else {
			faults = append(faults, finding.Message)
		}
	}
	if err := c.warnOfLongNames(); err != nil {
		faults = append(faults, err.Error())
	}
	drift := append([]guard.Change{}, c.lock.Drift(c.services)...)
	if len(drift) > 0 {
		faults = append(faults, fmt.Sprintf("drift from toolfab.lock in %s: read the diff, then run toolfab lock", count(len(drift), "tool")))
	} else if stale := c.lock.StaleDetails(c.services); stale != nil {
		c.warnf("toolfab.lock lacks the present tags, guardrails or hosts of %s, which --cases needs: run toolfab lock", strings.Join(stale, ", "))
	}
	if c.json {
		return cmp.Or(c.printJSON(validation{len(faults) == 0, faults, append([]string{}, c.warnings...), drift}), failedIf(len(faults) > 0))
	}
	printChanges(c.t, drift)
	for _, fault := range faults {
		fmt.Fprintln(c.t.Err, "error:", oneLine(fault))
	}
	if len(faults) > 0 {
		return term.ErrSilent
	}
	_, err := fmt.Fprintf(c.t.Out, "%s is valid: %s, %s.\n", c.path, count(len(c.services.Names())-1, "service"), count(len(c.inv.Gateway.Tools.Scopes()), "rule"))
	return err
}

func (c *check) warnOfLongNames() error {
	p, _, closeBoth, err := c.publisher()
	if err != nil {
		return err
	}
	defer closeBoth()
	for _, warning := range p.LongNames() {
		c.warnf("%s", warning)
	}
	return nil
}

// failedIf gives the exit status of a failure that has been printed.
func failedIf(failed bool) error {
	if failed {
		return term.ErrSilent
	}
	return nil
}
