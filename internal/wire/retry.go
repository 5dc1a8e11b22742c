package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	attemptTimeout = 2 * time.Second
	firstWait      = 5 * time.Millisecond
	longestWait    = 200 * time.Millisecond
)

// Retry repeats a request to JetStream for as long as the broker is away or
// has no leader. The request must be safe to repeat.
func Retry(ctx context.Context, request func(context.Context) error) error {
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := request(attempt)
		cancel()
		if err == nil || !passing(err) {
			return err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			if errors.Is(err, ctx.Err()) {
				return context.Cause(ctx)
			}
			return fmt.Errorf("%w (%w)", context.Cause(ctx), err)
		}
	}
}

// The API errors of a cluster that is between leaders or short of a server.
const (
	errNoPeers       jetstream.ErrorCode = 10005
	errUnavailable   jetstream.ErrorCode = 10008
	errStreamOffline jetstream.ErrorCode = 10118
	errInFlight      jetstream.ErrorCode = 10164
)

func passing(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return slices.Contains([]jetstream.ErrorCode{errNoPeers, errUnavailable, errStreamOffline, errInFlight}, api.ErrorCode) ||
			(api.Code == http.StatusConflict)
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, jetstream.ErrNoStreamResponse,
	}, func(known error) bool { return errors.Is(err, known) })
}
