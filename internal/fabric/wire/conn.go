package wire

import (
	"cmp"
	"context"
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

// Dial is [nats.Connect] under a context. NATS cannot give up a dial, so one
// that the context leaves runs to its own timeout, and is then closed.
func Dial(ctx context.Context, url string, options ...nats.Option) (*nats.Conn, error) {
	var conn *nats.Conn
	dialed := make(chan error)
	go func() {
		var err error
		conn, err = nats.Connect(url, options...)
		select {
		case dialed <- err:
		case <-ctx.Done():
			if conn != nil {
				conn.Close()
			}
		}
	}()
	select {
	case err := <-dialed:
		return conn, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Flush waits until the broker has read all that was published.
func Flush(ctx context.Context, conn *nats.Conn) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Silence, nats.ErrTimeout)
	defer cancel()
	if err := conn.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("the broker does not answer: %w", cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// Denied publishes a message and reports whether the broker refused it.
func Denied(ctx context.Context, conn *nats.Conn, subject string, data []byte) (bool, error) {
	if err := errors.Join(conn.Publish(subject, data), Flush(ctx, conn)); err != nil {
		return false, err
	}
	err := conn.LastError()
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(subject)), nil
}
