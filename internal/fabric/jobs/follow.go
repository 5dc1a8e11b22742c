package jobs

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A watcher follows the changes to one job.
type watcher struct {
	client   *Client
	id       string
	follower *Follower
	subs     []*nats.Subscription
	news     chan *nats.Msg
	missed   atomic.Bool     // some news did not fit
	recheck  service.Backoff // when to read the record, in case news of it was lost
	pause    time.Duration   // the current step of recheck
	idle     bool            // it rechecks less often the more there are
	record   *record
}

// publishRecord passes a record that was just stored to those who wait.
func (c *Client) publishRecord(r *record, data []byte) {
	subject := newsPrefix + r.ID
	if r.Status == Queued || r.Status == Running {
		subject, data = subject+".step", nil
	} else {
		data = append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(data)), r.revision), data...)
	}
	_ = c.conn.Publish(subject, data) // they also poll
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
		if w.idle {
			w.pause = max(w.pause, time.Duration(w.client.idle.Load())*idleGap)
		}
		return w.reload(ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Wait returns a job once it has ended, telling a follower of its events if
// one is given. If the context ends first, the job goes on.
func (c *Client) Wait(ctx context.Context, id string, f *Follower) (*Job, error) {
	return c.wait(ctx, id, f, false)
}

// idleGap is about the time between two reads by all of a client's idle waiters.
const idleGap = 100 * time.Millisecond

// WaitIdle is [Client.Wait] for thousands of jobs at once. It costs next to
// nothing, but is slow to notice an end whose news was lost.
func (c *Client) WaitIdle(ctx context.Context, id string) (*Job, error) {
	c.idle.Add(1)
	defer c.idle.Add(-1)
	return c.wait(ctx, id, nil, true)
}

func (c *Client) wait(ctx context.Context, id string, f *Follower, idle bool) (*Job, error) {
	w, err := c.watch(id, f)
	if err != nil {
		return nil, err
	}
	defer w.stop()
	w.idle = idle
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
	feed := feed{Follower: w.follower, client: w.client}
	for {
		if w.record != nil && w.follower != nil {
			if err := feed.send(ctx, w.record); err != nil {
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

// A feed turns the changes to a record into the events of one follower.
type feed struct {
	*Follower
	client *Client
	runs   []runRecord
	read   uint64 // the last stored event
}

func (f *feed) send(ctx context.Context, r *record) error {
	before := f.runs
	f.runs = r.Runs
	if len(before) != len(r.Runs) { // a held job's hosts are divided at its release
		before = make([]runRecord, len(r.Runs))
	}
	for i, run := range r.Runs {
		if !run.Started.IsZero() && !run.Started.Equal(before[i].Started) {
			if err := f.emit(Event{Kind: Started, Worker: run.Worker, Time: run.Started}); err != nil {
				return err
			}
		}
	}
	err := f.sendNotices(ctx, r)
	for i, run := range r.Runs {
		switch {
		case err != nil:
		case run.Asking && (!before[i].Asking || before[i].Call != run.Call):
			err = f.sendQuestions(ctx, r, run)
		case run.finished() && !before[i].finished():
			err = f.emit(Event{Kind: Finished, Worker: run.Worker, Time: run.Finished})
		}
	}
	return err
}

func (f *feed) emit(e Event) error {
	if f.Event == nil {
		return nil
	}
	return f.Event(e)
}

func (f *feed) sendNotices(ctx context.Context, r *record) error {
	for f.Event != nil {
		var m *jetstream.RawStreamMsg
		err := f.client.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) (err error) {
			m, err = stream.GetMsg(ctx, f.read+1, jetstream.WithGetMsgSubject(eventPrefix+r.ID+".*"))
			return err
		})
		if errors.Is(err, ErrUnknown) {
			break
		}
		var e Event
		if err == nil {
			err = json.Unmarshal(m.Data, &e)
		}
		if err != nil {
			return err
		}
		started := slices.ContainsFunc(r.Runs, func(run runRecord) bool { return run.Worker == e.Worker && run.Instance != "" })
		if !started && !r.Status.Ended() && e.Time.After(r.Updated) {
			break // the start comes first, with the next record
		}
		f.read = m.Sequence
		if err := f.Event(e); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) sendQuestions(ctx context.Context, r *record, run runRecord) error {
	questions, _, err := f.client.pending(ctx, run)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		err := f.emit(Event{Kind: Asked, Worker: run.Worker, Time: r.Updated, Round: run.Call, Key: key, Question: questions[key]})
		if err == nil && f.Ask != nil {
			var answer json.RawMessage
			if answer, err = f.Ask(ctx, questions[key]); err == nil {
				err = f.client.Answer(ctx, r.ID, run.Worker, run.Call, rawjson.Object{{Name: key, Value: answer}})
			}
		}
		// Someone else may have been quicker.
		if err != nil && !errors.Is(err, ErrNotAsked) && !errors.Is(err, ErrEnded) {
			return err
		}
	}
	return nil
}
