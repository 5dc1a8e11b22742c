package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/backup"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/inventory"
)

func backupCommand(t term.IO) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy tokens, jobs, approvals and the state folder to a file",
		Long: `Copy tokens, jobs, approvals and the state folder to a file.

The gateway may keep serving. The file holds credentials and jobs' arguments,
and is not encrypted.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			inv, err := inventory.Load(path)
			if err != nil {
				return err
			}
			if _, err := os.Stat(inv.StateDir); err != nil && len(inv.Broker.URL) == 0 {
				return fmt.Errorf("there is no state to back up (%w): check --inventory and %s", err, inventory.StateVariable)
			}
			b, err := broker.Open(cmd.Context(), inv, quiet())
			if err != nil {
				return err
			}
			defer b.Close()
			contents, err := backup.Write(cmd.Context(), args[0], b, inv.StateDir)
			if err == nil {
				fmt.Fprintf(t.Err, "Wrote %s (stores: %d, files: %d). It holds secrets: keep it private.\n", term.Escape(args[0]), contents.Stores, contents.Files)
			}
			return err
		},
	}
	inventoryFlag(cmd, &path)
	return cmd
}

func restoreCommand(t term.IO) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty state folder from a backup",
		Long: `Fill an empty state folder from a backup.

A job that had not ended fails as "outcome unknown", unless it is safe to repeat.
Tokens that were deleted after the backup work again, and users who were
disabled after it are enabled.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			inv, err := inventory.Load(path)
			if err != nil {
				return err
			}
			var unknown, repeatable, approvals int
			contents, err := backup.Restore(ctx, args[0], inv, func(b *broker.Broker) error {
				client, err := jobs.Attach(ctx, b.JetStream(), int(inv.Limits.Document))
				if err != nil {
					return err
				}
				defer client.Registry().Close()
				if unknown, repeatable, err = client.FailUnfinished(ctx); err == nil {
					approvals, err = approval.CloseApproved(ctx, b, quiet())
				}
				return err
			})
			if err != nil {
				return err
			}
			fmt.Fprintf(t.Err, "Restored the backup of %s (stores: %d, files: %d).\n", contents.Created.Format(time.RFC3339), contents.Stores, contents.Files)
			fmt.Fprintf(t.Err, "Unfinished jobs: %d now \"outcome unknown\", %d safe to repeat. Unused approvals closed: %d.\n", unknown, repeatable, approvals)
			t.Warnf("tokens and credentials that were deleted since then work again: check toolfab token list before you serve")
			t.Warnf("users who were disabled since then are enabled, and logins that were ended are back: check toolfab user list")
			return nil
		},
	}
	inventoryFlag(cmd, &path)
	return cmd
}
