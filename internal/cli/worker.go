package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

func workerCommand(t term.IO, apps []tool.App) *cobra.Command {
	r := runner{t: t, apps: apps}
	var name string
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Host an inventory's services for gateways on the same broker",
		Long: `Host an inventory's services for gateways on the same broker.

A worker only dials out, so it needs no open port. SIGTERM lets calls finish.`,
		Example: "  toolfab worker -i edge.yaml --name edge-1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			inv, err := r.load(cmd, false)
			if err != nil {
				return err
			}
			inv.Name = cmp.Or(name, inv.Name)
			return r.run(cmd.Context(), node.Options{Inventory: inv, WorkerOnly: true}, func(ctx context.Context, n *node.Node) error {
				if n.Settle(ctx) == nil {
					r.announce(ctx, "Worker ready.", "ready")
				}
				<-ctx.Done()
				return nil
			})
		},
	}
	r.addFlags(cmd)
	cmd.Flags().StringVar(&name, "name", "", "this worker's `name`, instead of the inventory's")
	return cmd
}
