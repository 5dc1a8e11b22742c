package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// List returns up to limit of the jobs that changed last, the newest first,
// without their replies and questions.
func (c *Client) List(ctx context.Context, limit int) ([]*Job, error) {
	state, err := c.state(ctx)
	if errors.Is(err, ErrUnknown) || (err == nil && (state.Msgs == 0 || limit < 1)) {
		return nil, nil
	}
	// A stream is read forwards, so look further back until there are enough.
	for span := uint64(min(limit, 1<<30)) * 4; err == nil; span *= 8 {
		from := max(state.FirstSeq, state.LastSeq-min(span, state.LastSeq))
		var found map[string]*Job
		found, err = c.scan(ctx, from)
		if err == nil && (len(found) >= limit || from == state.FirstSeq) {
			jobs := slices.SortedFunc(maps.Values(found), func(a, b *Job) int { return b.Updated.Compare(a.Updated) })
			jobs = jobs[:min(limit, len(jobs))]
			slices.SortFunc(jobs, func(a, b *Job) int { return b.Created.Compare(a.Created) })
			return jobs, nil
		}
	}
	return nil, err
}

func (c *Client) state(ctx context.Context) (state jetstream.StreamState, err error) {
	err = c.inStream(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		stream, err := c.js.Stream(ctx, streamName) // Info on the shared handle would race
		if err == nil {
			state = stream.CachedInfo().State
		}
		return err
	})
	return state, err
}

func (c *Client) scan(ctx context.Context, from uint64) (map[string]*Job, error) {
	var consumer jetstream.Consumer
	err := c.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) (err error) {
		consumer, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			FilterSubjects: []string{specPrefix + "*", heldPrefix + "*", recordPrefix + "*"},
			DeliverPolicy:  jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
			AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 5 * time.Second,
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	// An account may have few consumers, and this one would linger.
	defer c.js.DeleteConsumer(ctx, streamName, consumer.CachedInfo().Name) //nolint:errcheck // else it expires
	found, recorded := map[string]*Job{}, map[string]bool{}
	for left := int(consumer.CachedInfo().NumPending); left > 0 && ctx.Err() == nil; {
		const batchSize = 100 // of at most half a megabyte each
		batch, err := consumer.FetchNoWait(batchOf(consumer, min(left, batchSize)))
		if err != nil {
			return nil, err
		}
		before := left
		for m := range batch.Messages() {
			left--
			if r, err := parseAny(m); errors.Is(err, errUpgrade) {
				return nil, err // its spec alone would show it as queued
			} else if err == nil && !recorded[r.ID] {
				found[r.ID], recorded[r.ID] = r.outline(), r.revision > 0
			}
		}
		if batch.Error() != nil || left == before { // some expired or were replaced meanwhile
			return found, batch.Error()
		}
	}
	return found, ctx.Err()
}

func parseAny(m jetstream.Msg) (*record, error) {
	if strings.HasPrefix(m.Subject(), recordPrefix) {
		return parseRecord(m.Data(), 1)
	}
	s, err := parseSpec(m.Data())
	return s.record(), err
}

// OnceHeld lists the jobs that were submitted held, whatever became of them.
func (c *Client) OnceHeld(ctx context.Context) (ids []string, err error) {
	err = c.inStream(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		stream, err := c.js.Stream(ctx, streamName) // Info on the shared handle would race
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(heldPrefix+"*"))
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			ids = append(ids, strings.TrimPrefix(subject, heldPrefix))
		}
		return nil
	})
	if errors.Is(err, ErrUnknown) {
		return nil, nil
	}
	return ids, err
}
