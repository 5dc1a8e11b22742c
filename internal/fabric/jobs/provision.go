package jobs

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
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
	// Guest leaves an existing store as it is.
	Guest bool
}

// provision returns the queue of specs, which all dispatchers share.
func (d *Dispatcher) provision(ctx context.Context, s Storage) (jetstream.Consumer, error) {
	if s.Guest {
		if queue, err := d.openQueue(ctx); err == nil {
			return queue, nil
		}
	}
	_, err := s.Provider.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: blobBucket, TTL: s.Keep})
	if err == nil {
		_, err = s.Provider.Stream(ctx, jetstream.StreamConfig{
			Name: streamName, Subjects: []string{specPrefix + "*", heldPrefix + "*", recordPrefix + "*", eventPrefix + "*.*"},
			MaxMsgsPerSubject: 1, MaxAge: s.Keep,
			Discard:   jetstream.DiscardNew, // if the account bounds it, a full stream must not drop accepted jobs
			RePublish: &jetstream.RePublish{Source: eventPrefix + "*.*", Destination: newsPrefix + "$1.$2", HeadersOnly: true},
		})
	}
	if err != nil {
		return nil, err
	}
	return d.openQueue(ctx)
}

func (d *Dispatcher) openQueue(ctx context.Context) (queue jetstream.Consumer, err error) {
	err = store.Retry(ctx, func(ctx context.Context) error {
		stream, err := d.client.js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		d.keep.Store(int64(cmp.Or(stream.CachedInfo().Config.MaxAge, math.MaxInt64)))
		queue, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: "dispatch", FilterSubject: specPrefix + "*", AckWait: ackWait, MaxAckPending: -1,
		})
		return err
	})
	return queue, err
}
