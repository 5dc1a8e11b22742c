package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/wire"
)

// Replicas is the number of copies that a new store should have.
func (b *Broker) Replicas() int {
	if b.conn.ConnectedClusterName() == "" {
		return 1
	}
	return cmp.Or(b.replicas, 3)
}

// KeyValue opens a bucket on disk, which it first creates or brings in line
// with the configuration. It sets Replicas itself.
func (b *Broker) KeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	return provide(ctx, config.Bucket, func(ctx context.Context) (jetstream.KeyValue, error) {
		config.Replicas = b.Replicas()
		return b.js.CreateOrUpdateKeyValue(ctx, config)
	})
}

// ObjectStore is [Broker.KeyValue] for large values.
func (b *Broker) ObjectStore(ctx context.Context, config jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error) {
	return provide(ctx, config.Bucket, func(ctx context.Context) (jetstream.ObjectStore, error) {
		config.Replicas = b.Replicas()
		return b.js.CreateOrUpdateObjectStore(ctx, config)
	})
}

// Stream is [Broker.KeyValue] for a stream.
func (b *Broker) Stream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return provide(ctx, config.Name, func(ctx context.Context) (jetstream.Stream, error) {
		config.Replicas = b.Replicas()
		return b.js.CreateOrUpdateStream(ctx, config)
	})
}

func provide[Store any](ctx context.Context, name string, open func(context.Context) (Store, error)) (store Store, err error) {
	err = wire.Retry(ctx, func(ctx context.Context) (err error) {
		store, err = open(ctx)
		return err
	})
	switch {
	case err == nil:
		return store, nil
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return store, fmt.Errorf("opening %s: %w: start the NATS server with --jetstream", name, err)
	}
	return store, fmt.Errorf("opening %s on the broker, which needs JetStream and as many servers as broker.replicas: %w", name, err)
}
