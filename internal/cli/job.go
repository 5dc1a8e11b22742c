package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/tool"
)

// This file has the operator's commands: job and shell.

// jobCommands returns job and shell, which host the apps when nothing else runs.
func jobCommands(t term.IO, apps []tool.App) []*cobra.Command {
	o := &operator{t: t, apps: apps}
	job := &cobra.Command{
		Use:   "job",
		Short: "Run tasks as jobs, which outlive their clients",
		Long: `Run tasks as jobs, which outlive their clients.

Jobs are operator access: they pass none of the gateway's guards.`,
	}
	o.addFlags(job)
	job.AddCommand(o.runCommand(), o.submitCommand(), o.waitCommand(), o.showCommand(), o.cancelCommand(), o.listCommand())
	return []*cobra.Command{job, o.shellCommand()}
}

func (o *operator) shellCommand() *cobra.Command {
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
			oneLine := cmd.Flags().Changed("command")
			return o.attachOrStart(cmd.Context(), !oneLine, func(s *session) error {
				sh := shell.New(o.t, s.conn, s.Client)
				if oneLine {
					return sh.Line(cmd.Context(), line)
				}
				return sh.Run(cmd.Context(), filepath.Join(s.inv.StateDir, "shell_history"))
			})
		},
	}
	o.addFlags(cmd)
	cmd.Flags().StringVarP(&line, "command", "c", "", "run one `line` and exit")
	return cmd
}
