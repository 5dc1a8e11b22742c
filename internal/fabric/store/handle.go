// Package store is how the rest of Toolfab uses JetStream: it opens a store when
// it is first needed, opens it again if the broker has lost it, and repeats
// requests while the broker is away.
package store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/service"
)

// A Handle leads to one stream, bucket or object store. It is safe for concurrent use.
type Handle[T any] struct {
	open   func(context.Context) (T, error)
	opened atomic.Pointer[T]
}

// NewHandle makes a handle, which calls open only once it is used.
func NewHandle[T any](open func(context.Context) (T, error)) *Handle[T] {
	return &Handle[T]{open: open}
}

// Open returns the store, and asks the broker only until that has succeeded.
func (h *Handle[T]) Open(ctx context.Context) (T, error) {
	if opened := h.opened.Load(); opened != nil {
		return *opened, nil
	}
	return h.Reopen(ctx)
}

// Reopen opens the store again. If that fails, the handle stays as it was: a
// cluster that cannot open a store may still read from it.
func (h *Handle[T]) Reopen(ctx context.Context) (T, error) {
	store, err := h.open(ctx)
	if err == nil {
		h.opened.Store(&store)
	}
	return store, err
}

// Do makes a request of the store. If the store is not there, as when the broker
// has come back empty, Do opens it again and repeats the request once.
func (h *Handle[T]) Do(ctx context.Context, request func(T) error) error {
	store, err := h.Open(ctx)
	if err != nil {
		return err
	}
	if err := request(store); !isAny(err, missing()...) {
		return err
	}
	if store, err = h.Reopen(ctx); err != nil {
		return err
	}
	return request(store)
}

// missing lists the errors of a request that reached no store, and so did nothing.
func missing() []error {
	return []error{nats.ErrNoResponders, nats.ErrStreamNotFound, jetstream.ErrNoStreamResponse, jetstream.ErrStreamNotFound, jetstream.ErrBucketNotFound}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// ObjectChunk is the largest chunk in which to write to an object store. The
// client's own is 128 KiB, whatever the server takes.
func ObjectChunk(conn *nats.Conn) uint32 { return uint32(min(conn.MaxPayload()/2, 128<<10)) }

// Limits are those of an account for a store with some replicas, and how many
// times they count each of its bytes.
func Limits(account *jetstream.AccountInfo, replicas int) (limits jetstream.AccountLimits, copies int64) {
	if tier, ok := account.Tiers["R"+strconv.Itoa(replicas)]; ok {
		return tier.Limits, 1
	}
	return account.Limits, int64(max(replicas, 1))
}

const (
	// retryTimeout is long enough for a cluster to elect its leaders.
	retryTimeout   = 30 * time.Second
	attemptTimeout = 2 * time.Second
)

// errNoStore means that [Retry] gave up.
var errNoStore = errors.New("the broker's store does not answer: check that the broker is running, with toolfab serve or a worker on it, and that its disk has room")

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
	if old, ok := errors.AsType[*nats.APIError](err); ok { // from a request to a leader
		err = &jetstream.APIError{Code: old.Code, ErrorCode: jetstream.ErrorCode(old.ErrorCode)}
	}
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return slices.Contains([]jetstream.ErrorCode{errNoPeers, errUnavailable, errStreamOffline, errInFlight}, api.ErrorCode) ||
			(api.Code == http.StatusConflict)
	}
	return isAny(err,
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, jetstream.ErrNoStreamResponse,
	)
}
