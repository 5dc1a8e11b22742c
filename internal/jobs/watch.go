package jobs

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// recheck is how often a wait reads the record, in case word of it was lost.
const recheck = time.Second

// A watcher hears of the changes to one job.
type watcher struct {
	client *Client
	id     string
	sub    *nats.Subscription
	wake   chan struct{}

	mu     sync.Mutex
	newest *nats.Msg // of the records that were heard and not yet taken

	record *record
}

func (c *Client) watch(id string) (w *watcher, err error) {
	if !validID(id) {
		return nil, ErrUnknown
	}
	w = &watcher{client: c, id: id, wake: make(chan struct{}, 1)}
	w.sub, err = c.conn.Subscribe(savedPrefix+id+".>", func(m *nats.Msg) {
		if strings.HasSuffix(m.Subject, ".record") {
			w.mu.Lock()
			w.newest = m
			w.mu.Unlock()
		}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	})
	return w, err
}

func (w *watcher) stop() {
	_ = w.sub.Unsubscribe() // fails only when the connection is closed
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
	case <-w.wake:
	case <-time.After(recheck):
		return w.reload(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	w.mu.Lock()
	m := w.newest
	w.newest = nil
	w.mu.Unlock()
	if m == nil && w.record != nil {
		return nil
	} else if m == nil {
		return w.reload(ctx)
	}
	revision, _ := strconv.ParseUint(m.Header.Get(nats.JSSequence), 10, 64)
	r, err := parseRecord(m.Data, revision)
	if err == nil {
		w.take(r)
	}
	return err
}

// Wait returns a job once it has ended, telling a follower of its events if
// one is given. If the context ends first, the job goes on.
func (c *Client) Wait(ctx context.Context, id string, f *Follower) (*Job, error) {
	w, err := c.watch(id)
	if err != nil {
		return nil, err
	}
	defer w.stop()
	if err := w.reload(ctx); err != nil {
		return nil, err
	}
	return w.follow(ctx, f)
}

func (w *watcher) follow(ctx context.Context, f *Follower) (*Job, error) {
	story := story{Follower: f, client: w.client}
	for {
		if w.record != nil && f != nil {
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
