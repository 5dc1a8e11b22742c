package cli

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// This file has the commands that run a process: serve and worker.

// nodeCommands returns serve and worker, which host the apps too.
func nodeCommands(t term.IO, apps []tool.App) []*cobra.Command {
	return []*cobra.Command{serveCommand(t, apps), workerCommand(t, apps)}
}

func serveCommand(t term.IO, apps []tool.App) *cobra.Command {
	r := runner{t: t, apps: apps}
	var listen string
	var stdio bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run an inventory's services behind an MCP gateway",
		Long: `Run an inventory's services behind an MCP gateway.

The inventory is reloaded when it changes and on SIGHUP. SIGTERM lets calls finish.`,
		Example: "  toolfab serve\n  toolfab serve -i lab.yaml --listen 127.0.0.1:9000\n  toolfab serve --stdio",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			inv, err := r.load(cmd, len(apps) > 0)
			if err != nil {
				return err
			}
			return r.run(cmd.Context(), node.Options{Inventory: inv}, func(ctx context.Context, n *node.Node) error {
				if stdio {
					return n.ServeStdio(ctx, t.In, t.Out)
				}
				return r.serveHTTP(ctx, n, listen)
			})
		},
	}
	r.addFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "", "`address` to listen on, instead of gateway.listen")
	cmd.Flags().BoolVar(&stdio, "stdio", false, "serve one client on stdin and stdout")
	cmd.MarkFlagsMutuallyExclusive("listen", "stdio")
	return cmd
}

func (r *runner) serveHTTP(ctx context.Context, n *node.Node, address string) error {
	own, err := n.Listen(address)
	if err != nil {
		return err
	}
	settings := &n.Inventory().Gateway
	public, console := settings.Root(own), own
	if settings.Auth.Enabled() {
		console = public // with sign-in off it refuses any proxy
	}
	r.announce(ctx, fmt.Sprintf("Serving MCP at %s/mcp\nThe console is at %s/", own, console), "listening", slog.String("url", own+"/mcp"))
	if n.Settle(ctx) == nil {
		tools := len(n.Publisher().View(publish.Merged, service.Caller{Operator: true}).Entries(publish.Tools))
		r.announce(ctx, fmt.Sprintf("Ready with %d tools. Try: toolfab list %s/mcp", tools, public), "ready", slog.Int("tools", tools))
	}
	debug.FreeOSMemory() // what starting left behind
	<-ctx.Done()
	return nil
}
