package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	// retryTimeout is long enough for a cluster to elect its leaders.
	retryTimeout   = 30 * time.Second
	attemptTimeout = 2 * time.Second
)

// errNoStore means that [Retry] gave up.
var errNoStore = errors.New("the broker's store does not answer: check that the broker is running, with toolfab serve or a worker on it")

// Retry repeats a request to JetStream for as long as the broker is away or
// has no leader, for up to half a minute. The request must be safe to repeat.
func Retry(ctx context.Context, request func(context.Context) error) error {
	start := time.Now()
	backoff := service.Backoff{First: 5 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := request(attempt)
		cancel()
		if err == nil || !transient(err) {
			return err
		}
		if ctx.Err() == nil && time.Since(start) > retryTimeout {
			return fmt.Errorf("%w (%v)", errNoStore, err) //nolint:errorlint // one try's timeout is not the caller's
		}
		if err := backoff.Sleep(ctx); err != nil {
			return err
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

func transient(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return slices.Contains([]jetstream.ErrorCode{errNoPeers, errUnavailable, errStreamOffline, errInFlight}, api.ErrorCode) ||
			(api.Code == http.StatusConflict)
	}
	return isAny(err,
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, jetstream.ErrNoStreamResponse,
	)
}
