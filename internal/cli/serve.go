package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

func serveCommand(t term.IO, apps []tool.App) *cobra.Command {
	r := runner{t: t, apps: apps}
	var listen, toolset string
	var stdio bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run an inventory's services behind an MCP gateway",
		Long: `Run an inventory's services behind an MCP gateway.

The inventory is reloaded when it changes and on SIGHUP. SIGTERM lets calls finish.`,
		Example: "  toolfab serve\n  toolfab serve -i lab.yaml --listen 127.0.0.1:9000\n  toolfab serve --stdio --toolset review",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			inv, err := r.load(cmd, len(apps) > 0)
			if loop, ok := errors.AsType[loopError](err); ok && stdio && loop.Start.ID != "" {
				return loop.report(cmd.Context(), t)
			}
			if err != nil {
				return err
			}
			narrowed := cmd.Flags().Changed("toolset") // an empty name must not mean everything
			if err := checkToolset(inv, toolset, stdio); narrowed && err != nil {
				return err
			}
			return r.run(cmd.Context(), node.Options{Inventory: inv}, func(ctx context.Context, n *node.Node) error {
				if narrowed {
					return n.ServeToolset(ctx, t.In, t.Out, toolset)
				}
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
	cmd.Flags().StringVar(&toolset, "toolset", "", "with --stdio, serve only the toolset of this `name`")
	cmd.MarkFlagsMutuallyExclusive("listen", "stdio")
	return cmd
}

func findToolset(inv *inventory.Inventory, name string) (*inventory.Toolset, error) {
	set, ok := inv.Gateway.Toolsets[name]
	if !ok {
		return nil, fmt.Errorf("gateway.toolsets has no toolset %q%s", name, names.Hint(name, slices.Sorted(maps.Keys(inv.Gateway.Toolsets))))
	}
	return &set, nil
}

func checkToolset(inv *inventory.Inventory, name string, stdio bool) error {
	switch _, err := findToolset(inv, name); {
	case err != nil:
		return err
	case !stdio:
		return fmt.Errorf("--toolset needs --stdio: over HTTP, serve has that toolset at /mcp/%s", name)
	}
	return nil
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
	cmd.AddCommand(retireCommand(t))
	cmd.Flags().StringVar(&name, "name", "", "this worker's `name`, instead of the inventory's")
	return cmd
}

// A runner is what serve and worker share: flags, logs, signals and shutdown.
type runner struct {
	t    term.IO
	apps []tool.App

	path, logLevel, logFormat string
	log                       *slog.Logger // set by run
}

func (r *runner) addFlags(cmd *cobra.Command) {
	inventoryFlag(cmd, &r.path)
	cmd.Flags().StringVar(&r.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	cmd.Flags().StringVar(&r.logFormat, "log-format", "text", "the log's `format`: text or json")
}

// load reads the inventory. If it is optional, the default file may be missing,
// or be that of the gateway that runs this program as one of its servers.
func (r *runner) load(cmd *cobra.Command, optional bool) (*inventory.Inventory, error) {
	_, err := os.Stat(r.path)
	switch loop := source.StartedBy(r.path); {
	case optional && !cmd.Flags().Changed("inventory") && (loop != nil || errors.Is(err, fs.ErrNotExist)):
		return inventory.Default(), nil
	case loop != nil:
		return nil, loopError{loop}
	}
	return inventory.Load(r.path)
}

type loopError struct{ *source.Loop }

func (e loopError) Error() string {
	return fmt.Sprintf("a loop: %s has a service that serves the same inventory again (%s): remove that service", e.Inventories[0], strings.Join(e.Inventories, " -> "))
}

// report serves no tools, and names the service that the loop starts at. Were
// this process only to fail, a gateway in between would hide the loop from that one.
func (e loopError) report(ctx context.Context, t term.IO) error {
	fmt.Fprintln(t.Err, "error:", term.Escape(e.Error()))
	empty := new(snapshot)
	empty.Publish(&service.Catalog{State: service.Ready, Hops: []service.Hop{e.Start}})
	door, closeDoor := mcpdoor.Relay(empty)
	defer closeDoor()
	return cmp.Or(door.ServeStdio(ctx, t.In, t.Out, mcpdoor.RelayScope, service.Caller{}), term.ErrSilent)
}

func (r *runner) logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(r.logLevel)) != nil {
		return nil, fmt.Errorf("unknown --log-level %q: use debug, info, warn or error", r.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch r.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(r.t.Err, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(r.t.Err, options)), nil
	}
	return nil, fmt.Errorf("unknown --log-format %q: use text or json", r.logFormat)
}

// announce tells a person how far the start has come. A JSON log gets a record
// in place of the text, so that each of its lines is JSON.
func (r *runner) announce(ctx context.Context, text, event string, details ...slog.Attr) {
	if r.logFormat == "json" {
		r.log.LogAttrs(ctx, slog.LevelInfo, event, details...)
	} else {
		fmt.Fprintln(r.t.Err, text)
	}
}

// run keeps a node up until serve returns. It then lets calls finish, unless
// someone pressed Ctrl-C.
func (r *runner) run(ctx context.Context, options node.Options, serve func(context.Context, *node.Node) error) (err error) {
	if r.log, err = r.logger(); err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	tuneCollector()
	options.Apps, options.Log, options.OwnProcess = r.apps, r.log, true
	n, err := node.Start(ctx, options)
	if err != nil {
		return err
	}
	n.Follow(hangups)
	err = serve(ctx, n)
	if errors.Is(context.Cause(ctx), term.ErrInterrupted) {
		n.Shutdown(ctx)
	}
	n.Close()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// tuneCollector trades a few megabytes for fewer garbage collections, since a
// relay has a small live heap and allocates much.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
}

func retireCommand(t term.IO) *cobra.Command {
	o := &operator{t: t}
	cmd := &cobra.Command{
		Use:   "retire NAME",
		Short: "Forget the devices of a worker that is gone for good",
		Long: `Forget the devices of a worker that is gone for good.

Until then, each call that selects one of them fails for it. To retire a worker
that broker.workers declares, remove it there and restart the hub instead.`,
		Example: "  toolfab worker retire site-b -i hub.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.attach(cmd.Context(), func(s *session) error {
				err := s.Registry().Retire(cmd.Context(), args[0])
				if err == nil {
					_, err = fmt.Fprintln(t.Err, oneLine("Retired "+args[0]+"."))
				}
				return err
			})
		},
	}
	inventoryFlag(cmd, &o.path)
	return cmd
}
