package guard

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/service"
)

// resumedSubject carries each round that was answered at another gateway than
// the one that asked.
const resumedSubject = "toolfab.guard.resumed"

// share joins the other gateways on the broker.
func (g *Guard) share() (err error) {
	b := g.config.Broker
	if b == nil {
		return nil
	}
	if g.desk, err = approval.NewDesk(b, g.config.Log); err != nil {
		return err
	}
	g.stops = append(g.stops, g.desk.Close)
	sub, err := b.Conn().Subscribe(resumedSubject, func(m *nats.Msg) { g.recorder.Forget(string(m.Data)) })
	if err != nil {
		return err
	}
	// If either fails, a call is at worst also logged as unanswered.
	g.recorder.Resumed = func(round string) { _ = b.Conn().Publish(resumedSubject, []byte(round)) }
	g.stops = append(g.stops, func() { _ = sub.Unsubscribe() })
	return nil
}

// stateKey returns the key that the broker's gateways agree on, or with no
// broker one of this process's own.
func stateKey(b *broker.Broker) func(context.Context) ([]byte, error) {
	own := make([]byte, service.KeySize)
	rand.Read(own)
	var agreed atomic.Pointer[[]byte]
	if b == nil {
		agreed.Store(&own)
	}
	return func(ctx context.Context) ([]byte, error) {
		if key := agreed.Load(); key != nil {
			return *key, nil
		}
		kv, err := b.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: "toolfab_keys"})
		if err != nil {
			return nil, err
		}
		key, err := agreeOn(ctx, kv, own)
		if err == nil {
			agreed.Store(&key)
		}
		return key, err
	}
}

// agreeOn stores a key, or returns the one that another gateway stored first.
func agreeOn(ctx context.Context, kv jetstream.KeyValue, own []byte) ([]byte, error) {
	const name = "state.v1"
	for {
		if _, err := kv.Create(ctx, name, own); !errors.Is(err, jetstream.ErrKeyExists) {
			return own, err
		}
		entry, err := kv.Get(ctx, name)
		if err == nil {
			return entry.Value(), nil
		}
		// In a cluster, the other's write may not have reached this replica yet.
		if !errors.Is(err, jetstream.ErrKeyNotFound) || service.Sleep(ctx, 20*time.Millisecond) != nil {
			return nil, err
		}
	}
}
