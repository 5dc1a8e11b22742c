package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// reach gives a client for the processes that run an inventory. It starts none.
func (o *operator) reach(ctx context.Context, inv *inventory.Inventory, use func(*control.Client) error) error {
	idle := fmt.Errorf("nothing runs on the state folder %s: start toolfab serve, or set %s or -i as the running one has them", inv.StateDir, inventory.StateVariable)
	if len(inv.Broker.URL) > 0 {
		idle = errors.New("no gateway or worker is on the broker: start toolfab serve")
	} else if _, err := os.Stat(inventory.AddressFile(inv.StateDir)); err != nil {
		return idle
	}
	return o.attachTo(ctx, inv, func(s *session) error {
		if running, err := s.running(ctx); err != nil {
			return err
		} else if !running {
			return idle
		}
		return use(&control.Client{Workers: s.Registry()})
	})
}

func logsCommand(t term.IO) *cobra.Command {
	o := &operator{t: t}
	var follow bool
	cmd := &cobra.Command{
		Use:     "logs SERVICE",
		Short:   "Show the end of what a running service has written to stderr, redacted",
		Example: "  toolfab logs db --follow",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			inv, err := inventory.Load(o.path)
			if errors.Is(err, fs.ErrNotExist) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w\nthe inventory's rules are needed to redact the log: fix the file, or read the log in the console", err)
			}
			return o.reach(cmd.Context(), inv, func(c *control.Client) error {
				r := logReader{t: t, client: c, service: args[0], inv: inv, cursors: map[string]journal.Cursor{}, faults: map[string]string{}}
				return r.run(cmd.Context(), follow)
			})
		},
	}
	inventoryFlag(cmd, &o.path)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on showing new lines, until Ctrl-C")
	return cmd
}

type logReader struct {
	t       term.IO
	client  *control.Client
	service string
	inv     *inventory.Inventory
	cursors map[string]journal.Cursor
	// faults has what was last said of each worker that could not be read.
	faults  map[string]string
	printed bool
}

func (r *logReader) run(ctx context.Context, follow bool) error {
	const pollEvery = 300 * time.Millisecond
	logs, err := r.read(ctx)
	if err != nil {
		return err
	}
	for {
		if err := r.print(logs); err != nil {
			return err
		}
		if !follow {
			break
		}
		if service.Sleep(ctx, pollEvery) != nil {
			return nil //nolint:nilerr // an interrupt is how --follow ends
		}
		if logs, err = r.read(ctx); ctx.Err() != nil {
			return nil //nolint:nilerr // likewise
		}
		r.warn("", err) // it may come back
	}
	if len(r.faults) > 0 {
		return term.ErrSilent
	} else if !r.printed {
		fmt.Fprintf(r.t.Err, "%s has printed nothing.\n", oneLine(r.service))
	}
	return nil
}

// read redacts by the rules that the file has now, or had when it last loaded.
func (r *logReader) read(ctx context.Context) ([]control.Log, error) {
	if r.inv.StampNow() != r.inv.Stamp {
		if inv, err := inventory.Load(r.inv.Path); err == nil && !inv.Empty {
			r.inv = inv
		}
	}
	return r.client.Logs(ctx, r.service, r.cursors, guard.NewRules(r.inv, nil).Redact)
}

// warn says each fault once.
func (r *logReader) warn(worker string, err error) {
	if err == nil {
		delete(r.faults, worker)
	} else if r.faults[worker] != err.Error() {
		r.faults[worker] = err.Error()
		r.t.Warnf("%s", oneLine(err.Error()))
	}
}

func (r *logReader) print(logs []control.Log) error {
	var out strings.Builder
	for _, log := range logs {
		var prefix string
		if len(logs) > 1 {
			prefix = oneLine(log.Worker) + " | "
		}
		if log.Error != "" {
			r.warn(log.Worker, fmt.Errorf("worker %s: %s", log.Worker, log.Error))
			continue
		}
		r.warn(log.Worker, nil)
		if log.Skipped {
			out.WriteString(prefix + "(earlier lines are left out)\n")
		}
		for line := range strings.Lines(log.Text) {
			out.WriteString(prefix + term.Escape(strings.TrimRight(line, "\r\n")) + "\n")
		}
	}
	r.printed = r.printed || out.Len() > 0
	_, err := fmt.Fprint(r.t.Out, out.String())
	return err
}
