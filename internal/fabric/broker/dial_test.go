package broker

import (
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/inventory"
)

// unresolved dials as a machine does whose name service is not up yet.
type unresolved struct{}

func (unresolved) Dial(string, string) (net.Conn, error) {
	return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", Name: "hub"}}
}

func TestAnyFailureToDialIsWorthWaitingOut(t *testing.T) {
	_, err := dialExternal(t.Context(), inventory.Broker{URL: []string{"hub"}}, []nats.Option{nats.SkipHostLookup(), nats.SetCustomDialer(unresolved{})})
	if !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), "no such host") {
		t.Errorf("got %v", err)
	}
}
