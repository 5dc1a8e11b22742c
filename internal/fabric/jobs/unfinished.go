package jobs

import (
	"context"
	"errors"
	"maps"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// Unfinished lists the jobs that have not ended, however old. Each list reads
// only what was stored since the last. The zero value is ready, and safe for
// concurrent use.
type Unfinished struct {
	mu   sync.Mutex
	next uint64 // the first message not yet read
	jobs map[string]sighting
}

// A sighting is a job whose last message is no later than seq.
type sighting struct {
	job *Job
	seq uint64
}

// List returns outlines, in no order.
func (u *Unfinished) List(ctx context.Context, c *Client) (list []*Job, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	state, err := c.state(ctx)
	if errors.Is(err, ErrUnknown) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if u.jobs == nil || u.next > state.LastSeq+1 { // or the stream was made anew
		u.jobs, u.next = map[string]sighting{}, c.firstUnfinished(ctx)
	}
	if u.next <= state.LastSeq {
		found, err := c.scan(ctx, u.next)
		if err != nil {
			return nil, err
		}
		for id, job := range found {
			u.jobs[id] = sighting{job, state.LastSeq}
		}
		u.next = state.LastSeq + 1
	}
	maps.DeleteFunc(u.jobs, func(_ string, s sighting) bool { return s.job.Status.Ended() || s.seq < state.FirstSeq })
	for _, s := range u.jobs {
		list = append(list, s.job)
	}
	return list, nil
}

// firstUnfinished is a message before which every job has ended: the queue has
// been told so, and none was held. If the broker cannot say, it is the first.
func (c *Client) firstUnfinished(ctx context.Context) uint64 {
	queue, err := c.js.Consumer(ctx, streamName, queueName)
	if err != nil {
		return 1
	}
	first := queue.CachedInfo().AckFloor.Stream + 1
	err = c.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		held, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(heldPrefix+"*"))
		if err == nil {
			first = min(first, held.Sequence)
		}
		return err
	})
	if err != nil && !errors.Is(err, ErrUnknown) {
		return 1
	}
	return first
}
