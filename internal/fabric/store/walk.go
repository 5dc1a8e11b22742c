package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Walk visits a stream's messages in order until it has caught up with the
// writers. So a message that is replaced meanwhile is never missed, though it
// may be visited in both versions.
func Walk(ctx context.Context, js jetstream.JetStream, name string, headersOnly bool, visit func(jetstream.Msg) error) error {
	var stream jetstream.Stream
	var consumer jetstream.Consumer
	err := Retry(ctx, func(ctx context.Context) (err error) {
		if stream, err = js.Stream(ctx, name); err == nil && stream.CachedInfo().State.Msgs > 0 {
			consumer, err = stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{HeadersOnly: headersOnly, InactiveThreshold: 30 * time.Second, MaxResetAttempts: 5})
		}
		return err
	})
	if err != nil || consumer == nil {
		return err
	}
	first := consumer.CachedInfo()
	// An account may have few consumers, and this one would linger.
	defer stream.DeleteConsumer(ctx, first.Name) //nolint:errcheck // else it expires
	batch := 32                                  // of up to a megabyte each
	if headersOnly {
		batch = 1024
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(min(batch, cmp.Or(first.Config.MaxRequestBatch, batch))))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for last := uint64(0); ctx.Err() == nil; {
		m, err := messages.Next(jetstream.NextMaxWait(time.Second))
		if errors.Is(err, nats.ErrTimeout) { // what was left may have expired
			if more, err := hasAfter(ctx, stream, last); err != nil || !more {
				return err
			}
			continue
		} else if err != nil {
			return err
		}
		place, err := m.Metadata()
		if err == nil {
			err = visit(m)
		}
		if err != nil || place.NumPending == 0 {
			return err
		}
		last = place.Sequence.Stream
	}
	return ctx.Err()
}

func hasAfter(ctx context.Context, stream jetstream.Stream, sequence uint64) (bool, error) {
	err := Retry(ctx, func(ctx context.Context) error {
		_, err := stream.GetMsg(ctx, sequence+1, jetstream.WithGetMsgSubject(">"))
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return true, err
}
