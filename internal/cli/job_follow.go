package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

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
		Use: "list", Short: "List the latest jobs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			return o.attach(cmd.Context(), func(s *session) error {
				list, err := s.List(cmd.Context(), limit)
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
	cmd.Flags().IntVar(&limit, "limit", 100, "the most jobs to list")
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
