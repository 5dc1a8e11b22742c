package mcpdoor_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/toolfab/toolfab/internal/mcpdoor"
	"github.com/toolfab/toolfab/internal/service"
)

// eager announces an update before it has acknowledged the subscription.
type eager struct{ service.Offer }

func (*eager) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	req.Notify(service.Notice{Method: service.ResourceUpdated})
	req.Notify(service.Notice{Method: service.Subscribed})
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestUpdateThatOvertakesTheAcknowledgementFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &eager{}
		s.Publish(&service.Catalog{State: service.Ready, Subscribes: true})
		door, closeDoor := mcpdoor.Relay(s)
		defer closeDoor()
		client, server := net.Pipe()
		done := make(chan error)
		go func() { done <- door.ServeStdio(t.Context(), server, server, mcpdoor.RelayScope, service.Caller{}) }()
		fmt.Fprintln(client, `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a://b"]},`+
			`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`)
		lines := bufio.NewScanner(client)
		for _, want := range []string{service.Subscribed, service.ResourceUpdated} {
			if lines.Scan(); !strings.Contains(lines.Text(), want) {
				t.Errorf("got %s, want %s", lines.Text(), want)
			}
		}
		client.Close()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}
