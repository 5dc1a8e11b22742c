package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/wire"
)

// KeyValue opens a bucket on disk, which it first creates or brings in line
// with the configuration. It sets Replicas itself.
func (b *Broker) KeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	return provide(ctx, b, config.Bucket, func(ctx context.Context) (jetstream.KeyValue, error) {
		config.Replicas = b.replicas
		return b.js.CreateOrUpdateKeyValue(ctx, config)
	})
}

// ObjectStore is [Broker.KeyValue] for large values.
func (b *Broker) ObjectStore(ctx context.Context, config jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error) {
	return provide(ctx, b, config.Bucket, func(ctx context.Context) (jetstream.ObjectStore, error) {
		config.Replicas = b.replicas
		return b.js.CreateOrUpdateObjectStore(ctx, config)
	})
}

// Stream is [Broker.KeyValue] for a stream.
func (b *Broker) Stream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return provide(ctx, b, config.Name, func(ctx context.Context) (jetstream.Stream, error) {
		config.Replicas = b.replicas
		return b.js.CreateOrUpdateStream(ctx, config)
	})
}

func provide[Store any](ctx context.Context, b *Broker, name string, open func(context.Context) (Store, error)) (store Store, err error) {
	err = wire.Retry(ctx, func(ctx context.Context) (err error) {
		// A lone server has no election to wait for.
		if store, err = open(ctx); errors.Is(err, nats.ErrNoResponders) && !b.clustered && b.folder == nil {
			return jetstream.ErrJetStreamNotEnabled
		}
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
