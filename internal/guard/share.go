package guard

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/broker"
	"github.com/toolfab/toolfab/internal/guard/approval"
	"github.com/toolfab/toolfab/internal/guard/call"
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
	own := make([]byte, call.KeySize)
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
		const name = "state.v1"
		key := own
		if _, err = kv.Create(ctx, name, own); errors.Is(err, jetstream.ErrKeyExists) {
			var entry jetstream.KeyValueEntry
			if entry, err = kv.Get(ctx, name); err == nil {
				key = entry.Value()
			}
		}
		if err != nil {
			return nil, err
		}
		agreed.Store(&key)
		return key, nil
	}
}
