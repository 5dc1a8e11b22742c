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

// Flush waits until the broker answers, and so has read all that was published,
// unless the connection was made anew meanwhile.
func Flush(ctx context.Context, conn *nats.Conn) error {
	return confirm(ctx, conn, func() error { return nil })
}

// confirm sends until the broker has read it. A process that starts may well
// have joined the broker of one that is just ending.
func confirm(ctx context.Context, conn *nats.Conn, send func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Silence, nats.ErrTimeout)
	defer cancel()
	for {
		if err := send(); err != nil {
			return err
		}
		err := conn.FlushWithContext(ctx)
		if err == nil {
			return nil
		}
		// A flush that a reconnection cuts short fails as if the connection were closed.
		if !errors.Is(err, nats.ErrConnectionClosed) || conn.IsClosed() || ctx.Err() != nil {
			return fmt.Errorf("the broker does not answer: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
}

// Denied publishes a message and reports whether the broker refused it.
func Denied(ctx context.Context, conn *nats.Conn, subject string, data []byte) (bool, error) {
	if err := confirm(ctx, conn, func() error { return conn.Publish(subject, data) }); err != nil {
		return false, err
	}
	err := conn.LastError()
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(subject)), nil
}
