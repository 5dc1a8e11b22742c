package guard

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/approval"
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
	own := make([]byte, keySize)
	rand.Read(own)
	if b == nil {
		return func(context.Context) ([]byte, error) { return own, nil }
	}
	keys := store.NewBucket(b, jetstream.KeyValueConfig{Bucket: "toolfab_keys"})
	return store.NewHandle(func(ctx context.Context) (key []byte, err error) {
		const name = "state.v1"
		err = store.RetryOnConflict(ctx, func() (err error) {
			key, _, err = keys.Latest(ctx, name)
			if errors.Is(err, store.ErrNotFound) { // the first gateway to store its own wins
				key = own
				_, err = keys.Update(ctx, name, own, 0)
			}
			return err
		})
		return key, err
	}).Open
}
