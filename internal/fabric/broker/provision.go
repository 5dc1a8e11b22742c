package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
)

// KeyValue opens a bucket on disk, which it first creates or brings in line
// with the configuration. It sets Replicas itself, and MaxBytes if the account
// refuses the one that is given.
func (b *Broker) KeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	return provide(ctx, b, config.Bucket, "KV_", &config.Replicas, &config.MaxBytes, b.js.KeyValue, func(ctx context.Context) (jetstream.KeyValue, error) {
		return ensure(ctx, config, b.js.CreateKeyValue, b.js.CreateOrUpdateKeyValue)
	})
}

// ObjectStore is [Broker.KeyValue] for large values.
func (b *Broker) ObjectStore(ctx context.Context, config jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error) {
	return provide(ctx, b, config.Bucket, "OBJ_", &config.Replicas, &config.MaxBytes, b.js.ObjectStore, func(ctx context.Context) (jetstream.ObjectStore, error) {
		return ensure(ctx, config, b.js.CreateObjectStore, b.js.CreateOrUpdateObjectStore)
	})
}

// Stream is [Broker.KeyValue] for a stream.
func (b *Broker) Stream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return provide(ctx, b, config.Name, "", &config.Replicas, &config.MaxBytes, b.js.Stream, func(ctx context.Context) (jetstream.Stream, error) {
		return ensure(ctx, config, b.js.CreateStream, b.js.CreateOrUpdateStream)
	})
}

// ensure tries create first, which accepts a store that is already as wanted.
// An update rewrites even that one, and in nats-server it races with another
// process's new consumer.
func ensure[Config, Store any](ctx context.Context, config Config, create, update func(context.Context, Config) (Store, error)) (Store, error) {
	opened, err := create(ctx, config)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return update(ctx, config)
	}
	return opened, err
}

// The API errors of a store that the server would take in another shape.
const (
	errNoRoom       jetstream.ErrorCode = 10047
	errNotClustered jetstream.ErrorCode = 10074
	errNeedsSize    jetstream.ErrorCode = 10113
	errTooLarge     jetstream.ErrorCode = 10122
)

// errNotCreated is the API error of a store whose files the server could not write.
const errNotCreated jetstream.ErrorCode = 10049

// provide calls open, having set the two fields of its configuration. The prefix
// makes the name that of the store's stream, and find opens the store as it is.
func provide[Store any](ctx context.Context, b *Broker, name, prefix string, replicas *int, size *int64,
	find func(context.Context, string) (Store, error), open func(context.Context) (Store, error),
) (opened Store, err error) {
	*replicas = b.replicas
	err = store.Retry(ctx, func(ctx context.Context) (err error) {
		opened, err = open(ctx)
		if refusedFor(err, errNotClustered) { // a lone leaf node names a cluster too
			*replicas = 1
			opened, err = open(ctx)
		}
		if refusedFor(err, errNeedsSize, errTooLarge, errNoRoom) {
			if *size, err = b.share(ctx, *replicas, *size); err != nil {
				return err
			}
			if b.holdsMore(ctx, prefix+name, *size) {
				opened, err = find(ctx, name) // a smaller size would drop what it holds
				return err
			}
			opened, err = open(ctx)
		}
		// A lone server has no election to wait for.
		if errors.Is(err, nats.ErrNoResponders) && !b.clustered && b.folder == nil {
			return jetstream.ErrJetStreamNotEnabled
		}
		return err
	})
	switch {
	case err == nil:
		return opened, nil
	case refusedFor(err, errNotCreated):
		return opened, fmt.Errorf("the broker cannot create the store %s: check that its disk has room, and see its log: %w", name, err)
	case b.js.Options().Domain != "" && !refusedFor(err, errNoRoom, errTooLarge, errNeedsSize):
		return opened, fmt.Errorf("opening %s in the JetStream domain %q: check broker.domain, broker.replicas and the leaf node's link: %w", name, b.js.Options().Domain, err)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return opened, fmt.Errorf("opening %s: %w: start the NATS server with --jetstream", name, err)
	}
	return opened, fmt.Errorf("opening %s on the broker, which needs JetStream, room for ten streams, and as many servers as broker.replicas: %w", name, err)
}

// holdsMore reports whether a stream may hold more than size.
func (b *Broker) holdsMore(ctx context.Context, name string, size int64) bool {
	stream, err := b.js.Stream(ctx, name)
	if err != nil {
		return !errors.Is(err, jetstream.ErrStreamNotFound)
	}
	return stream.CachedInfo().State.Bytes > uint64(size) //nolint:gosec // a share is positive
}

func refusedFor(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}

// share is the size of a store that leaves an account room for the others. It
// is no more than wanted, if that is positive.
func (b *Broker) share(ctx context.Context, replicas int, wanted int64) (int64, error) {
	const stores, unlimited = 12, 1 << 30 // ten, and two to spare for later releases
	account, err := b.js.AccountInfo(ctx)
	if err != nil {
		return wanted, err
	}
	limits, copies := store.Limits(account, replicas)
	size := int64(unlimited)
	if limits.StoreMaxStreamBytes > 0 {
		size = max(size, wanted)
	}
	if limits.MaxStore > 0 {
		size = limits.MaxStore / copies / stores
	}
	if limits.StoreMaxStreamBytes > 0 {
		size = min(size, limits.StoreMaxStreamBytes)
	}
	if wanted > 0 {
		size = min(size, wanted)
	}
	return size, nil
}
