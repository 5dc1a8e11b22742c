package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/schema"
)

// orderFlags are those of run and submit.
type orderFlags struct {
	workers, timeout string
	json             bool
}

func (f *orderFlags) add(cmd *cobra.Command, jsonHelp string) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 {
			return fmt.Errorf("name a service and a task, as in: %s fastmcp get_tools brief=true", cmd.CommandPath())
		}
		return nil
	}
	cmd.Flags().StringVar(&f.workers, "workers", "any", "any, all, or `names` with commas between them")
	cmd.Flags().StringVar(&f.timeout, "timeout", "600", "`seconds` for waiting and running, or a time such as 2h")
	cmd.Flags().BoolVar(&f.json, "json", false, jsonHelp)
}

func (f *orderFlags) order(ctx context.Context, s *session, args []string) (jobs.Order, error) {
	timeout, err := shell.Timeout(f.timeout)
	if err != nil {
		return jobs.Order{}, fmt.Errorf("--timeout: %w", err)
	} else if f.workers == "" {
		return jobs.Order{}, errors.New("--workers is empty: give any, all or names")
	}
	workers := jobs.SplitWorkers(f.workers)
	target, err := s.Registry().Resolve(ctx, args[0], args[1], workers)
	if err != nil {
		return jobs.Order{}, err
	}
	arguments, err := schema.NewOutline(target.Tool.InputSchema()).Arguments(nil, args[2:])
	order := jobs.Operator(args[0], args[1], arguments.JSON(), true)
	order.Workers, order.Timeout = workers, timeout
	return order, err
}

func (o *operator) runCommand() *cobra.Command {
	var flags orderFlags
	cmd := &cobra.Command{
		Use:   "run SERVICE TASK [key=value...]",
		Short: "Run a job and print its results",
		Long: `Run a job and print its results. Ctrl-C cancels it.

If the inventory is not running, this starts it for the length of the job.`,
		Example: "  toolfab job run fastmcp get_tools brief=true\n  toolfab job run net cli host=r1 command='show version' --workers all --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return o.attachOrStart(ctx, false, func(s *session) error {
				order, err := flags.order(ctx, s, args)
				if err != nil {
					return err
				}
				job, err := s.Run(ctx, order, shell.Follower(o.t, shell.Asker(o.t)))
				if err != nil {
					return err
				}
				return o.report(job, flags.json)
			})
		},
	}
	flags.add(cmd, "print each worker's whole result as JSON")
	return cmd
}

func (o *operator) submitCommand() *cobra.Command {
	var flags orderFlags
	cmd := &cobra.Command{
		Use:     "submit SERVICE TASK [key=value...]",
		Short:   "Store a job and print its id",
		Example: "  id=$(toolfab job submit net backup --timeout 2h)\n  toolfab job wait $id",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return o.attach(ctx, func(s *session) error {
				if running, err := s.running(ctx); err != nil {
					return err
				} else if !running {
					return errors.New("no worker is running to take the job: start toolfab serve, or use job run")
				}
				order, err := flags.order(ctx, s, args)
				if err != nil {
					return err
				}
				id, err := s.Submit(ctx, order)
				if err == nil {
					_, err = fmt.Fprintln(o.t.Out, id)
				}
				return err
			})
		},
	}
	flags.add(cmd, "accepted as for run; the output is the id alone")
	return cmd
}
