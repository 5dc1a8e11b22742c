// Package toolfab runs tools for AI agents. [Main] turns Go apps into a program
// that is an MCP server or a worker, and [Start] runs an inventory inside your
// own program. Tools are defined with packages tool and app.
package toolfab

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/cli"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

// Main runs the toolfab command line, with the apps as services of serve and
// worker, and exits. With no inventory, serve publishes just the apps, under
// their own names, and keeps no state. For middleware, pass each app through [tool.Wrap].
func Main(apps ...tool.App) {
	os.Exit(cli.Run(os.Args, term.IO{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, apps))
}

// A Fab is a running inventory. A program may have several.
type Fab struct {
	node   *node.Node
	client *fabric.Client
	// scratch is the temporary state folder, or "".
	scratch string
}

// Start runs an inventory's services and the apps, joined to its broker, and
// returns when each has had its first try at starting. The context bounds only
// that. It opens no HTTP port (see [Fab.Listen]), and logs to [slog.Default].
//
// If inventoryPath is empty, it runs just the apps, under their own names. Jobs
// and the audit log are then kept in a temporary folder, which Close removes.
func Start(ctx context.Context, inventoryPath string, apps ...tool.App) (*Fab, error) {
	f := new(Fab)
	inv, err := f.load(inventoryPath)
	if err != nil {
		return nil, err
	}
	n, err := node.Start(ctx, node.Options{Inventory: inv, Apps: apps, Log: slog.Default()})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.scratch))
	}
	f.node = n
	if err = n.Settle(ctx); err == nil {
		f.client, err = fabric.NewClient(ctx, n.Broker().Conn())
	}
	if err != nil {
		n.Shutdown(ctx)
		return nil, errors.Join(err, os.RemoveAll(f.scratch))
	}
	return f, nil
}

func (f *Fab) load(path string) (inv *inventory.Inventory, err error) {
	if path != "" {
		return inventory.Load(path)
	}
	inv = inventory.Default()
	f.scratch, err = os.MkdirTemp("", "toolfab")
	inv.StateDir = f.scratch
	return inv, err
}

// Client runs jobs on this process and on every other worker of its broker,
// with no guards in between. It lasts until Close.
func (f *Fab) Client() *fabric.Client { return f.client }

// Listen serves the gateway until Close, at an address such as 127.0.0.1:0 or,
// if that is empty, at the inventory's. It returns the URL that /mcp is under.
func (f *Fab) Listen(address string) (string, error) { return f.node.Listen(address) }

// Close lets calls finish for as long as worker.drain allows, then stops
// everything that Start began. It may be called more than once.
func (f *Fab) Close() error {
	f.node.Close()
	return errors.Join(f.client.Close(), os.RemoveAll(f.scratch))
}
