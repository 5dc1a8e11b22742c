package node

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/gateway/accounts"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// accountParts are empty on a node with no broker, and on a mere worker.
type accountParts struct {
	accounts *accounts.Accounts
	pages    *accounts.Pages
	url      atomic.Pointer[string] // where it listens, once it does
}

func (n *Node) startAccounts() *accounts.Accounts {
	root := func() string { return n.Inventory().Gateway.Root(*cmp.Or(n.url.Load(), new(""))) }
	n.accounts = accounts.New(accounts.Config{
		Store: accounts.NewStore(n.broker, n.Inventory), Services: n.services, Workers: n.jobs.Registry(), Root: root, Log: n.log,
	})
	n.onShutdown(func(context.Context) { n.accounts.Close() })
	n.pages = accounts.NewPages(n.accounts, accounts.PagesConfig{Site: n.site, Visitor: n.sso.Visitor, Admit: n.stillAdmitted, Sees: n.mayConnect})
	return n.accounts
}

// stillAdmitted asks the broker, as this gateway may not have heard of a disablement yet.
func (n *Node) stillAdmitted(ctx context.Context, user string) error {
	n.auth.Gate.Refresh(ctx)
	if err := n.auth.Gate.Admit(ctx, user, time.Time{}, ""); auth.IsRefusal(err) {
		return err
	}
	return nil
}

// mayConnect leaves out the lock, which cannot list a service that nobody has connected to.
func (n *Node) mayConnect(c service.Caller, svc string) bool {
	if v := n.guard.Plan(c, service.CallTool, svc, "").Visibility(); !v.Hidden || v.Rule == guard.LockName {
		return true
	}
	return slices.ContainsFunc(n.publisher.View(publish.Merged, c).Entries(publish.Tools), func(e *publish.Entry) bool { return e.Service == svc })
}

func (n *Node) accountRoutes(g *gateway.Gateway) {
	if n.pages == nil {
		return
	}
	g.Public("GET "+accounts.ConnectPattern, http.HandlerFunc(n.pages.ServeForm))
	g.Public("POST "+accounts.ConnectPattern, http.HandlerFunc(n.pages.ServeSubmit))
	g.Door(accounts.ListPattern, n.pages.ServeList)
	g.Door(accounts.DisconnectPattern, n.pages.ServeDisconnect)
}
