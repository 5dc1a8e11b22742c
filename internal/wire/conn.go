package wire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Persistence returns the options of a connection that notices a dead broker
// soon, and never stops dialling it.
func Persistence() []nats.Option {
	const reconnectWait = 100 * time.Millisecond
	return []nats.Option{
		nats.Name("toolfab"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(reconnectWait),
		nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(2 * time.Second),
		nats.MaxPingsOutstanding(3),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the default prints to stderr
	}
}

// Denied publishes a message and reports whether the broker refused it.
func Denied(conn *nats.Conn, subject string, data []byte) (bool, error) {
	if err := errors.Join(conn.Publish(subject, data), conn.FlushTimeout(Silence)); err != nil {
		return false, fmt.Errorf("the broker does not answer: %w", err)
	}
	err := conn.LastError()
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(subject)), nil
}

// ObjectChunk is the size of chunk in which to write to an object store. The
// client's own is 128 KiB, whatever the server takes.
func ObjectChunk(conn *nats.Conn) uint32 { return uint32(min(conn.MaxPayload()/2, 128<<10)) }
