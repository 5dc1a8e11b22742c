package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ackWait is how long a dead dispatcher's jobs wait for another.
const ackWait = 4 * time.Second

// A Provider makes stores with the copies that its broker needs.
type Provider interface {
	Stream(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)
	ObjectStore(context.Context, jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error)
}

// Storage says how a dispatcher sets up the job store.
type Storage struct {
	Provider Provider
	// Keep is how long a job stays after its last change.
	Keep time.Duration
	// Guest leaves the Keep of an existing store as it is.
	Guest bool
}

// provision returns the queue of specs, which all dispatchers share.
func (d *Dispatcher) provision(ctx context.Context, s Storage) (queue jetstream.Consumer, err error) {
	c := d.client
	if s.Guest {
		_ = c.inStream(ctx, func(_ context.Context, stream jetstream.Stream) error { // there may be none
			s.Keep = stream.CachedInfo().Config.MaxAge
			return nil
		})
	}
	d.keep.Store(int64(s.Keep))
	_, err = s.Provider.Stream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{specPrefix + "*", heldPrefix + "*", recordPrefix + "*", eventPrefix + "*.*"},
		MaxMsgsPerSubject: 1, MaxAge: s.Keep,
		RePublish: &jetstream.RePublish{Source: eventPrefix + "*.*", Destination: newsPrefix + "$1.$2", HeadersOnly: true},
	})
	if err == nil {
		err = c.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) (err error) {
			queue, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: "dispatch", FilterSubject: specPrefix + "*", AckWait: ackWait, MaxAckPending: -1,
			})
			return err
		})
	}
	if err == nil {
		_, err = s.Provider.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: blobBucket, TTL: s.Keep})
	}
	if err != nil {
		return nil, fmt.Errorf("setting up the job store: %w", err)
	}
	return queue, nil
}
