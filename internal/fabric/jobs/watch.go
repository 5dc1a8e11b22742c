package jobs

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/service"
)

// A watcher hears of the changes to one job.
type watcher struct {
	client   *Client
	id       string
	follower *Follower
	subs     []*nats.Subscription
	news     chan *nats.Msg
	missed   atomic.Bool     // some news did not fit
	recheck  service.Backoff // when to read the record, in case news of it was lost
	pause    time.Duration   // the current step of recheck
	record   *record
}

// tell passes a record that was just stored to those who wait.
func (c *Client) tell(r *record, data []byte) {
	subject := newsPrefix + r.ID
	if r.Status == Queued || r.Status == Running {
		subject, data = subject+".step", nil
	} else {
		data = append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(data)), r.revision), data...)
	}
	_ = c.conn.Publish(subject, data) // they also look by themselves
}

func (c *Client) watch(id string, f *Follower) (*watcher, error) {
	if !validID(id) {
		return nil, ErrUnknown
	}
	w := &watcher{client: c, id: id, follower: f, news: make(chan *nats.Msg, 16)}
	w.recheck = service.Backoff{First: time.Second, Longest: 4 * time.Second}
	w.pause = w.recheck.Next()
	subjects := []string{newsPrefix + id}
	if f != nil && f.Event != nil {
		subjects = append(subjects, newsPrefix+id+".*")
	}
	for _, subject := range subjects {
		sub, err := c.conn.Subscribe(subject, func(m *nats.Msg) {
			select {
			case w.news <- m:
			default:
				w.missed.Store(true)
			}
		})
		if err != nil {
			w.stop()
			return nil, err
		}
		w.subs = append(w.subs, sub)
	}
	return w, nil
}

func (w *watcher) stop() {
	for _, sub := range w.subs {
		_ = sub.Unsubscribe() // fails only when the connection is closed
	}
}

func (w *watcher) reload(ctx context.Context) error {
	r, err := w.client.load(ctx, w.id)
	if err == nil {
		w.take(r)
	}
	return err
}

func (w *watcher) take(r *record) {
	if w.record == nil || r.revision >= w.record.revision {
		w.record = r
	}
}

// next waits until there may be news: a new record, or an event.
func (w *watcher) next(ctx context.Context) error {
	select {
	case m := <-w.news:
		if w.missed.Swap(false) || m.Subject != newsPrefix+w.id || len(m.Data) < 8 {
			for len(w.news) > 0 { // one look covers these too
				<-w.news
			}
			return w.reload(ctx)
		}
		r, err := parseRecord(m.Data[8:], binary.BigEndian.Uint64(m.Data))
		if err == nil {
			w.take(r)
		}
		return err
	case <-time.After(w.pause):
		w.pause = w.recheck.Next()
		return w.reload(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Wait returns a job once it has ended, telling a follower of its events if
// one is given. If the context ends first, the job goes on.
func (c *Client) Wait(ctx context.Context, id string, f *Follower) (*Job, error) {
	w, err := c.watch(id, f)
	if err != nil {
		return nil, err
	}
	defer w.stop()
	if err := w.reload(ctx); err != nil {
		return nil, err
	}
	return w.follow(ctx)
}

// overdue is how long past its timeout a job may take to end, if its dispatcher
// dies just then.
const overdue = ackWait + lateCollection + overtime

// followUntilOverdue gives up on a job that no dispatcher is there to end. It
// leaves the job, whose result a later one may yet collect.
func (w *watcher) followUntilOverdue(ctx context.Context, timeout time.Duration) (*Job, error) {
	wait, cancel := context.WithDeadline(ctx, time.Now().Add(timeout).Add(overdue))
	defer cancel()
	job, err := w.follow(wait)
	if err != nil && wait.Err() != nil && ctx.Err() == nil {
		return nil, service.Errorf(service.CodeTimeout, "job %s is past its timeout of %v, and its outcome is unknown: check that toolfab serve is running, then use job show", w.id, timeout)
	}
	return job, err
}

func (w *watcher) follow(ctx context.Context) (*Job, error) {
	story := story{Follower: w.follower, client: w.client}
	for {
		if w.record != nil && w.follower != nil {
			if err := story.tell(ctx, w.record); err != nil {
				return nil, err
			}
		}
		if w.record != nil && w.record.Status.Ended() {
			return w.client.expand(ctx, w.record)
		}
		if err := w.next(ctx); err != nil {
			return nil, err
		}
	}
}
