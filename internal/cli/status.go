package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

type statusReport struct {
	// OK means that every service and worker is ready, and that there is no problem.
	OK       bool                     `json:"ok"`
	Services map[string]serviceReport `json:"services"`
	Workers  map[string]string        `json:"workers"`
	Problems []string                 `json:"problems"`
}

type serviceReport struct {
	control.Hosted
	Workers []string `json:"workers"`
	// Log is the end of the log of a service that is not ready.
	Log string `json:"log,omitempty"`
}

// loadRunning also reads an inventory with a fault, which a process that runs
// has refused and outlives. It then has no rules, and whole is false.
func (o *operator) loadRunning() (inv *inventory.Inventory, whole bool, err error) {
	inv, err = inventory.Load(o.path)
	if err == nil {
		return inv, true, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	inv, brokerErr := inventory.LoadBroker(o.path)
	if brokerErr != nil {
		return nil, false, err
	}
	o.t.Warnf("%v", err)
	return inv, false, nil
}

func statusCommand(t term.IO) *cobra.Command {
	o := &operator{t: t}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say which services and workers are up, which are not, and why",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			inv, whole, err := o.loadRunning()
			if err != nil {
				return err
			}
			return o.reach(cmd.Context(), inv, func(c *control.Client) error {
				report := takeStatus(cmd.Context(), c, guard.NewRules(inv, nil), whole)
				report.addMissing(inv)
				if asJSON {
					return t.PrintJSON(rawjson.Marshal(report))
				}
				return report.print(t)
			})
		},
	}
	inventoryFlag(cmd, &o.path)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func takeStatus(ctx context.Context, c *control.Client, rules *guard.Rules, withLogs bool) statusReport {
	recall, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	c.Workers.Recall(recall)
	survey := c.Survey(ctx)
	report := statusReport{Services: map[string]serviceReport{}, Workers: map[string]string{}, Problems: append([]string{}, survey.Problems()...)}
	report.OK = len(report.Problems) == 0
	for _, r := range survey {
		report.Workers[r.Worker], report.OK = r.State, report.OK && r.State == "ready"
	}
	for _, name := range survey.Names() {
		s := serviceReport{Workers: []string{}}
		for _, r := range survey {
			if hosted, ok := r.Services[name]; ok {
				s.Kind, s.Tools, s.Workers = max(s.Kind, hosted.Kind), max(s.Tools, hosted.Tools), append(s.Workers, r.Worker)
			}
		}
		s.Finding = survey.Service(name, new(service.Catalog))
		s.Error, report.OK = rules.Redact(name, s.Error), report.OK && s.State == service.Ready
		if withLogs && s.State != service.Ready && s.Kind == service.MCP {
			logs, _ := c.Logs(ctx, name, map[string]journal.Cursor{}, rules.Redact) // its state says if no worker has it
			for _, log := range logs {
				s.Log += proc.LastLines(withoutRepeats(log.Text))
			}
		}
		report.Services[name] = s
	}
	return report
}

// withoutRepeats keeps the last copy of each line, as a server that does not
// start prints the same at every try.
func withoutRepeats(log string) string {
	lines := strings.Split(log, "\n")
	last := map[string]int{}
	for i, line := range lines {
		last[line] = i
	}
	var kept []string
	for i, line := range lines {
		if last[line] == i {
			kept = append(kept, line)
		}
	}
	return strings.Join(kept, "\n")
}

// addMissing lists the inventory's services that no worker has.
func (r *statusReport) addMissing(inv *inventory.Inventory) {
	for name := range inv.Services {
		if _, hosted := r.Services[name]; !hosted {
			missing := service.Finding{State: service.Down, Error: "it is in the inventory, but no worker runs it"}
			r.Services[name], r.OK = serviceReport{Hosted: control.Hosted{Finding: missing}, Workers: []string{}}, false
		}
	}
}

func (r *statusReport) print(t term.IO) error {
	rows := [][]string{{"SERVICE", "STATE", "KIND", "TOOLS", "WORKERS"}}
	var notes strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Services)) {
		s := r.Services[name]
		rows = append(rows, []string{name, string(s.State), string(s.Kind), strconv.Itoa(s.Tools), strings.Join(s.Workers, ", ")})
		if s.Error != "" {
			fmt.Fprintf(&notes, "\n%s%s\n", oneLine(name+": "+s.Error), term.Escape(s.Log))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Workers)) {
		if state := r.Workers[name]; state != "ready" {
			fmt.Fprintf(&notes, "\nworker %s is %s\n", oneLine(name), state)
		}
	}
	for _, problem := range r.Problems {
		fmt.Fprintf(&notes, "\n%s\n", oneLine(problem))
	}
	if err := printTable(t.Out, rows); err != nil {
		return err
	}
	_, err := fmt.Fprint(t.Out, notes.String())
	return err
}

func restartCommand(t term.IO) *cobra.Command {
	o := &operator{t: t}
	var stopFirst bool
	cmd := &cobra.Command{
		Use:   "restart SERVICE",
		Short: "Replace a service on each worker that hosts it, and let its calls finish",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			inv, _, err := o.loadRunning()
			if err != nil {
				return err
			}
			return o.reach(cmd.Context(), inv, func(c *control.Client) error {
				return restart(cmd.Context(), t, c, args[0], stopFirst, guard.NewRules(inv, nil))
			})
		},
	}
	inventoryFlag(cmd, &o.path)
	cmd.Flags().BoolVar(&stopFirst, "stop-first", false, "stop the old one before the new one starts, for a server that holds a lock or a port")
	return cmd
}

func restart(ctx context.Context, t term.IO, c *control.Client, name string, stopFirst bool, rules *guard.Rules) error {
	var failures error
	err := c.Restart(ctx, name, stopFirst, func(worker string, err error) {
		if err == nil {
			fmt.Fprintln(t.Out, oneLine("Restarted "+name+" on "+worker+"."))
		} else {
			failures = errors.Join(failures, fmt.Errorf("%s on %s: %s", name, worker, rules.Redact(name, err.Error())))
		}
	})
	return errors.Join(err, failures)
}
