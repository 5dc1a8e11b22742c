package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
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

// maxOlder bounds what [Unfinished.WithLatest] adds.
const maxOlder = 200

// WithLatest is [Client.List] plus older jobs that have not ended, the newest
// first. If there are too many of those, it keeps the ones that have started.
func (u *Unfinished) WithLatest(ctx context.Context, c *Client, limit int) ([]*Job, error) {
	latest, err := c.List(ctx, limit)
	if err != nil || len(latest) < limit {
		return latest, err
	}
	older, err := u.List(ctx, c)
	older = slices.DeleteFunc(older, func(j *Job) bool {
		return slices.ContainsFunc(latest, func(l *Job) bool { return l.ID == j.ID })
	})
	waiting := func(j *Job) int { return slices.Index([]Status{Queued, Held}, j.Status) }
	slices.SortFunc(older, func(a, b *Job) int { return cmp.Or(waiting(a)-waiting(b), a.Created.Compare(b.Created)) })
	listed := slices.Concat(latest, older[:min(len(older), maxOlder)])
	slices.SortFunc(listed, func(a, b *Job) int { return b.Created.Compare(a.Created) })
	return listed, err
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
