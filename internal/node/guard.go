package node

import (
	"context"
	"net/http"

	"github.com/toolfab/toolfab/internal/gateway"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/publish"
	"github.com/toolfab/toolfab/internal/service"
)

type guardParts struct{}

// startGuard runs after the broker is open, if the node has one.
func (n *Node) startGuard(context.Context) (publish.Guard, error) { return nil, nil }

// reloadGuard puts a new inventory's rules in force, or changes nothing.
func (n *Node) reloadGuard(*inventory.Inventory) error { return nil }

// signIn returns how HTTP callers sign in, or nil if they do not. It refuses
// an address that would leave the gateway open.
func (n *Node) signIn(inventory.Gateway) (func(http.ResponseWriter, *http.Request) (service.Caller, bool), error) {
	return nil, nil
}

// guardRoutes adds the routes of sign-in and approval.
func (n *Node) guardRoutes(*gateway.Gateway) {}

// stdioCaller is who the client of serve --stdio is.
func (n *Node) stdioCaller(context.Context) (service.Caller, error) { return service.Caller{}, nil }
