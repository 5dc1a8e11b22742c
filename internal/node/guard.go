package node

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

type guardParts struct {
	guard     *guard.Guard
	auth      *auth.Authenticator
	tokens    *auth.Tokens // nil on a standalone node
	addresses []string     // where it listens; reloading guards this
	auditOut  auditOutput
}

// An auditOutput is stdout, unless that carries MCP.
type auditOutput struct{ taken atomic.Bool }

func (o *auditOutput) Write(lines []byte) (int, error) {
	if o.taken.Load() {
		return os.Stderr.Write(lines)
	}
	return os.Stdout.Write(lines)
}

// startGuard runs after the broker is open, if the node has one.
func (n *Node) startGuard(keeper guardrail.Keeper) (err error) {
	inv := n.Inventory()
	if n.broker != nil {
		if n.tokens, err = auth.OpenTokens(n.broker); err != nil {
			return err
		}
		n.onShutdown(func(context.Context) { n.tokens.Close() })
	}
	n.auth = auth.New(inv.Gateway, n.tokens, n.log)
	n.guard, err = guard.New(guard.Config{Inventory: inv, Services: n.services, Broker: n.broker, Keeper: keeper, Stdout: &n.auditOut, Log: n.log})
	if err != nil {
		return err
	}
	n.onShutdown(func(context.Context) { n.guard.Close() })
	stopLinting := guard.FollowLint(n.Inventory, n.services, n.guard.Watch, n.log)
	n.onShutdown(func(context.Context) { stopLinting() })
	return nil
}

// reloadGuard puts a new inventory's rules in force, or changes nothing.
func (n *Node) reloadGuard(inv *inventory.Inventory) error {
	for _, address := range n.addresses {
		if err := auth.CheckExposure(address, inv.Gateway.Auth); err != nil {
			return err
		}
	}
	if err := n.guard.Reload(inv); err != nil {
		return err
	}
	n.auth.Reload(inv.Gateway)
	return nil
}

// releaseHeld answers the calls that await approval, which would hold up a
// drain. Their approvals stay in the broker for a retry to join.
func (n *Node) releaseHeld() {
	if n.guard != nil && n.guard.Approvals() != nil {
		n.guard.Approvals().Close()
	}
}

// signIn returns how HTTP callers sign in, which a reload may change. It
// refuses an address that would leave the gateway open.
func (n *Node) signIn(settings inventory.Gateway) (func(http.ResponseWriter, *http.Request) (service.Caller, bool), error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if err := auth.CheckExposure(settings.Listen, n.Inventory().Gateway.Auth); err != nil {
		return nil, err
	}
	n.addresses = append(n.addresses, settings.Listen)
	return n.auth.SignIn, nil
}

// stdioCaller is who the client of serve --stdio is: the holder of the token in
// the environment, or else anonymous. The context ends when that token does.
func (n *Node) stdioCaller(ctx context.Context) (context.Context, service.Caller, error) {
	n.auditOut.taken.Store(true)
	bearer := os.Getenv(auth.TokenVariable)
	if bearer == "" {
		return ctx, service.Caller{}, nil
	}
	caller, err := n.auth.Identify(ctx, bearer)
	if err != nil {
		return nil, caller, fmt.Errorf("%s: %w", auth.TokenVariable, err)
	}
	return n.auth.While(ctx, bearer), caller, nil
}
