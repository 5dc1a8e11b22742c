package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

// A runner is what serve and worker share: flags, logs, signals and shutdown.
type runner struct {
	t    term.IO
	apps []tool.App

	path, logLevel, logFormat string
	log                       *slog.Logger // set by run
}

func (r *runner) addFlags(cmd *cobra.Command) {
	term.InventoryFlag(cmd, &r.path)
	cmd.Flags().StringVar(&r.logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	cmd.Flags().StringVar(&r.logFormat, "log-format", "text", "the log's `format`: text or json")
}

// load reads the inventory. If it is optional, the default file may be missing,
// or be that of the gateway that runs this program as one of its servers.
func (r *runner) load(cmd *cobra.Command, optional bool) (*inventory.Inventory, error) {
	_, err := os.Stat(r.path)
	switch parents := source.StartedBy(r.path); {
	case optional && !cmd.Flags().Changed("inventory") && (parents || errors.Is(err, fs.ErrNotExist)):
		return inventory.Default(), nil
	case parents:
		return nil, fmt.Errorf("%s has a service that serves the same inventory again: remove that service", r.path)
	}
	return inventory.Load(r.path)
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
	options.Apps, options.Log = r.apps, r.log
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

// tuneCollector trades a few megabytes for fewer collections: a relay keeps
// little and discards much.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(150)
	}
}
