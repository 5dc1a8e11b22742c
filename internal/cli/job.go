package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

func jobCommand(t term.IO, apps []tool.App) *cobra.Command {
	o := &operator{t: t, apps: apps}
	job := &cobra.Command{
		Use:   "job",
		Short: "Run tasks as jobs, which outlive their clients",
		Long: `Run tasks as jobs, which outlive their clients.

Jobs are operator access: they pass none of the gateway's guards.`,
	}
	inventoryFlag(job, &o.path)
	job.AddCommand(o.runCommand(), o.submitCommand(), o.waitCommand(), o.showCommand(), o.cancelCommand(), o.listCommand(), o.purgeCommand())
	return job
}

func shellCommand(t term.IO, apps []tool.App) *cobra.Command {
	o := &operator{t: t, apps: apps}
	var line string
	cmd := &cobra.Command{
		Use:   "shell",
		Short: "Inspect the fabric and run tasks at a prompt",
		Long: `Inspect the fabric and run tasks at a prompt.

The shell attaches to the running inventory, or else starts it. It is operator
access: its tasks pass none of the gateway's guards.`,
		Example: "  toolfab shell\n  toolfab shell -c 'show fastmcp tools brief | json'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			single := cmd.Flags().Changed("command")
			return o.attachOrStart(cmd.Context(), !single, func(s *session) error {
				sh := shell.New(o.t, s.conn, s.Client)
				if single {
					return sh.Line(cmd.Context(), line)
				}
				return sh.Run(cmd.Context(), filepath.Join(s.inv.StateDir, "shell_history"))
			})
		},
	}
	inventoryFlag(cmd, &o.path)
	cmd.Flags().StringVarP(&line, "command", "c", "", "run one `line` and exit")
	return cmd
}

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
				shell.Warn(ctx, o.t, s.Registry(), order, "--workers all")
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
				shell.Warn(ctx, o.t, s.Registry(), order, "--workers all")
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

// byID makes a command that acts on one job.
func (o *operator) byID(name, short string, act func(ctx context.Context, s *session, id string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the id of one job, from job submit or job list")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.attach(cmd.Context(), func(s *session) error { return act(cmd.Context(), s, args[0]) })
		},
	}
}

func (o *operator) waitCommand() *cobra.Command {
	var asJSON bool
	cmd := o.byID("wait", "Wait for a job, answer its questions, and print its results", func(ctx context.Context, s *session, id string) error {
		if s.alone {
			if job, err := s.Get(ctx, id); err == nil && !job.Status.Ended() {
				o.t.Warnf("the job cannot go on until toolfab serve is started")
			}
		}
		var ask service.Ask
		if o.t.Interactive() {
			ask = shell.Asker(o.t)
		}
		job, err := s.Wait(ctx, id, shell.Follower(o.t, ask))
		if err != nil {
			return err
		}
		return o.report(job, asJSON)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each worker's whole result as JSON")
	return cmd
}

func (o *operator) showCommand() *cobra.Command {
	var asJSON bool
	cmd := o.byID("show", "Print a job as it stands, with its raw replies", func(ctx context.Context, s *session, id string) error {
		job, err := s.Get(ctx, id)
		if err != nil {
			return err
		}
		return o.print(shell.JobDetails(*job), asJSON)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (o *operator) cancelCommand() *cobra.Command {
	return o.byID("cancel", "Cancel a job", func(ctx context.Context, s *session, id string) error {
		err := s.Cancel(ctx, id)
		if err == nil {
			fmt.Fprintln(o.t.Err, "Cancelled.")
		}
		return err
	})
}

func (o *operator) listCommand() *cobra.Command {
	var asJSON bool
	var limit int
	cmd := &cobra.Command{
		Use: "list", Short: "List the latest jobs, and older ones that have not ended", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			return o.attach(cmd.Context(), func(s *session) error {
				list, err := shell.ListJobs(cmd.Context(), s.Client, limit, cmd.Flag("limit").Changed)
				switch {
				case err != nil:
				case asJSON:
					err = o.t.PrintJSON(shell.JobRows(list))
				case len(list) == 0:
					fmt.Fprintln(o.t.Err, "No jobs.")
				default:
					_, err = io.WriteString(o.t.Out, term.Escape(term.Table(shell.JobRows(list), "")))
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().IntVar(&limit, "limit", 100, "list only so many of the latest jobs")
	return cmd
}

func (o *operator) purgeCommand() *cobra.Command {
	var which jobs.Selection
	var all bool
	var age string
	cmd := &cobra.Command{
		Use: "purge", Short: "Remove jobs that have ended, with their results", Args: cobra.NoArgs,
		Example: "  toolfab job purge --older-than 2h\n  toolfab job purge --user ann --cancel",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			for _, name := range []string{"user", "service", "older-than"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" { // as from an unset variable
					return fmt.Errorf("--%s is empty: give it a value, or leave it out", name)
				}
			}
			if all == (which.Owner+which.Service+age != "") {
				return errors.New("say which jobs: either --all, or any of --user, --service and --older-than")
			}
			if age != "" {
				if which.OlderThan, err = inventory.ParseDuration(age); err != nil {
					return fmt.Errorf("--older-than: %q %w", age, err)
				}
			}
			return o.attach(cmd.Context(), func(s *session) error {
				purged, unfinished, err := s.Purge(cmd.Context(), which)
				if err != nil {
					return err
				}
				fmt.Fprintf(o.t.Err, "Jobs purged: %d.\n", purged)
				if unfinished > 0 {
					fmt.Fprintf(o.t.Err, "Jobs left because they have not ended: %d. Add --cancel to purge those too.\n", unfinished)
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "every user's and service's jobs, of any age")
	cmd.Flags().StringVar(&which.Owner, "user", "", "only the jobs of the user with this `name`")
	cmd.Flags().StringVar(&which.Service, "service", "", "only the jobs for the service with this `name`")
	cmd.Flags().StringVar(&age, "older-than", "", "only the jobs that have not changed for this `time`, such as 2h")
	cmd.Flags().BoolVar(&which.Cancel, "cancel", false, "also cancel and remove the jobs that have not ended")
	return cmd
}

func (o *operator) report(job *jobs.Job, asJSON bool) error {
	value, failure := shell.Report(o.t, job, asJSON)
	if value != nil {
		if err := o.print(value, asJSON); err != nil {
			return err
		}
	}
	return failure
}

func (o *operator) print(value json.RawMessage, asJSON bool) error {
	if asJSON {
		return o.t.PrintJSON(value)
	}
	_, err := io.WriteString(o.t.Out, term.Escape(term.Outline(value)))
	return err
}
