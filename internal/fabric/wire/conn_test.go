package wire

import (
	"bufio"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
)

// refuseAll speaks just enough NATS to refuse each message. The first connection
// ends at its first one instead, as when the broker's process exits.
func refuseAll(listener net.Listener) {
	for first := true; ; first = false {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "INFO {\"max_payload\":1024}\r\n")
		published := false
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if words := strings.Fields(lines.Text()); len(words) > 1 && words[0] == "PUB" {
				if published = true; !first {
					_, _ = io.WriteString(conn, "-ERR 'Permissions Violation for Publish to \""+words[1]+"\"'\r\n")
				}
			} else if lines.Text() == "PING" && first && published {
				break
			} else if lines.Text() == "PING" {
				_, _ = io.WriteString(conn, "PONG\r\n")
			}
		}
		conn.Close()
	}
}

func TestDeniedAsksAgainOfTheNextBroker(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	server.Go(func() { refuseAll(listener) })
	defer server.Wait()
	defer listener.Close()
	conn, err := nats.Connect(listener.Addr().String(), Persistence()...)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if denied, err := Denied(t.Context(), conn, Operator, nil); !denied || err != nil {
		t.Errorf("got %t, %v", denied, err)
	}
}
