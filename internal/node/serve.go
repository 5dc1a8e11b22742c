package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/publish"
)

// Listen serves HTTP until Shutdown, at an address or else at the inventory's.
// It returns the gateway's URL, with no path.
func (n *Node) Listen(address string) (string, error) {
	n.lifecycle.Lock()
	defer n.lifecycle.Unlock()
	if n.stopping.Load() {
		return "", errors.New("cannot listen after Close: start the inventory again")
	}
	settings := n.Inventory().Gateway
	settings.Listen = cmp.Or(address, settings.Listen)
	signIn, err := n.signIn(settings)
	if err != nil {
		return "", err
	}
	ready := func() bool { return n.host.Settled() && !n.stopping.Load() }
	g, err := gateway.Listen(gateway.Config{Settings: settings, Limits: n.Inventory().Limits, SignIn: signIn, IsScrape: n.auth.IsScrape, Ready: ready, Log: n.log})
	if err != nil {
		return "", err
	}
	n.routes(g)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := g.Serve(); err != nil {
			n.log.Error("the gateway has stopped listening", "error", err)
		}
	})
	n.onShutdown(func(ctx context.Context) {
		n.door.Drain()
		g.Shutdown(ctx)
		serving.Wait()
	})
	return g.URL(), nil
}

// ServeStdio serves one MCP client until its input or the context ends.
func (n *Node) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, caller, err := n.stdioCaller(ctx)
	if err != nil {
		return err
	}
	return n.door.ServeStdio(ctx, in, out, publish.Merged, caller)
}
