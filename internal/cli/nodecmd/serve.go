// Package nodecmd has the commands that run a process: serve and worker.
package nodecmd

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/publish"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// Commands returns serve and worker, which host the apps too.
func Commands(t term.IO, apps []tool.App) []*cobra.Command {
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
				return serveHTTP(ctx, t, n, listen)
			})
		},
	}
	r.addFlags(cmd)
	cmd.Flags().StringVar(&listen, "listen", "", "`address` to listen on, instead of gateway.listen")
	cmd.Flags().BoolVar(&stdio, "stdio", false, "serve one client on stdin and stdout")
	cmd.MarkFlagsMutuallyExclusive("listen", "stdio")
	return cmd
}

func serveHTTP(ctx context.Context, t term.IO, n *node.Node, address string) error {
	url, err := n.Listen(address)
	if err != nil {
		return err
	}
	fmt.Fprintf(t.Err, "Serving MCP at %s/mcp\n", url)
	settings, console := &n.Inventory().Gateway, url
	if url = settings.Root(url); settings.Auth.Enabled() {
		console = url // with sign-in off it refuses any proxy
	}
	fmt.Fprintf(t.Err, "The console is at %s/\n", console)
	if n.Settle(ctx) == nil {
		tools := n.Publisher().View(publish.Merged, service.Caller{Operator: true}).Entries(publish.Tools)
		fmt.Fprintf(t.Err, "Ready with %d tools. Try: toolfab list %s/mcp\n", len(tools), url)
	}
	debug.FreeOSMemory() // what starting left behind
	<-ctx.Done()
	return nil
}
