package jobs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxJobs bounds the jobs that one dispatcher runs at once.
	maxJobs   = 8192
	fetchSize = 256
	// fetchWait is also how long a request that a broker lost goes unnoticed.
	fetchWait = 2 * time.Second
	// lastWrites is how long Close lets jobs store what is already known.
	lastWrites = time.Second
)

// A Dispatcher takes jobs from the queue and runs them to their end.
type Dispatcher struct {
	client  *Client
	lender  Lender
	log     *slog.Logger
	slots   slots
	maxAge  atomic.Int64 // of a job in the store, as a duration
	failure atomic.Pointer[error]

	// open ends when no more work may start, and alive when all must stop.
	open, alive  context.Context
	close, abort context.CancelFunc
	loops, jobs  sync.WaitGroup

	mu      sync.Mutex
	runners map[string]*runner
	backlog *backlog
}

// Dispatch starts a dispatcher, which sets up the store in the background.
func (c *Client) Dispatch(storage Storage, log *slog.Logger) (*Dispatcher, error) {
	d := &Dispatcher{client: c, lender: storage.Lender, log: log, runners: map[string]*runner{}, backlog: newBacklog(maxJobs)}
	nudges, err := c.conn.Subscribe(nudgeSubject, func(m *nats.Msg) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if r := d.runners[string(m.Data)]; r != nil {
			r.nudge()
		}
	})
	if err != nil {
		return nil, err
	}
	d.alive, d.abort = context.WithCancel(context.Background())
	d.open, d.close = context.WithCancel(d.alive)
	d.loops.Go(func() {
		defer nudges.Unsubscribe() //nolint:errcheck // fails only when the connection is closed
		d.consume(storage)
	})
	d.loops.Go(d.reportProgress)
	return d, nil
}

// Close hands its jobs over to other dispatchers. Their workers carry on.
func (d *Dispatcher) Close() {
	d.close()
	d.loops.Wait()
	d.recall(true)
	timer := time.AfterFunc(lastWrites, d.abort)
	d.jobs.Wait()
	timer.Stop()
	d.abort()
}

// Failure says why the dispatcher cannot open the queue, for as long as that lasts.
func (d *Dispatcher) Failure() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (d *Dispatcher) consume(storage Storage) {
	var queue jetstream.Consumer
	for lastError := ""; d.open.Err() == nil; {
		var err error
		if queue == nil {
			queue, err = d.provision(d.open, storage)
			d.failure.Store(new(err))
			if err != nil && err.Error() != lastError && d.open.Err() == nil {
				lastError = err.Error()
				d.log.Error("jobs cannot run", "error", err)
			}
		} else {
			err = d.fetch(queue)
			if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrConsumerDeleted) {
				queue, storage.Guest = nil, true // the broker may have come back empty
			}
		}
		if err != nil {
			_ = service.Sleep(d.open, retryPause)
		}
	}
}

func (d *Dispatcher) fetch(queue jetstream.Consumer) error {
	d.mu.Lock()
	room := maxJobs - len(d.runners)
	d.mu.Unlock()
	if room <= 0 || !d.client.conn.IsConnected() {
		_ = service.Sleep(d.open, retryPause)
		return nil
	}
	ctx, cancel := context.WithTimeout(d.open, fetchWait)
	defer cancel()
	batch, err := queue.Fetch(batchOf(queue, min(room, fetchSize)), jetstream.FetchContext(ctx))
	if err != nil {
		return err
	}
	for m := range batch.Messages() {
		d.take(m)
	}
	if ctx.Err() != nil {
		return nil
	}
	return batch.Error()
}

// batchOf limits a fetch to the server's max_request_batch.
func batchOf(c jetstream.Consumer, wanted int) int {
	return min(wanted, cmp.Or(c.CachedInfo().Config.MaxRequestBatch, wanted))
}

func (d *Dispatcher) take(m jetstream.Msg) {
	id := strings.TrimPrefix(m.Subject(), specPrefix)
	s, err := parseSpec(m.Data())
	if err != nil {
		d.log.Warn("a job is held up", "job", id, "error", err)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.runners[id]; r != nil {
		r.delivery = m
		return
	}
	if !d.backlog.admit(s, m) {
		d.client.Hits.Hit("jobs.dispatched", "service", s.Service)
		return
	}
	r := &runner{Dispatcher: d, spec: s, delivery: m, delivered: time.Now(), token: NewID(), nudges: make(chan struct{}, 1)}
	d.runners[id] = r
	d.jobs.Go(func() {
		err := r.run(m)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.runners, id)
		d.backlog.release(s.Service)
		// An acknowledgement that is lost, or not sent, has the job delivered again.
		switch {
		case err == nil || errors.Is(err, ErrUnknown):
			_ = r.delivery.Ack()
		case errors.Is(err, errTakenOver):
		case errors.Is(err, errNoLender):
			passOn(r.delivery)
		case d.open.Err() != nil:
			_ = r.delivery.Nak()
		default:
			d.log.Warn("a job is held up", "job", id, "error", err)
		}
	})
}

// reportProgress tells the broker that the running jobs are not abandoned.
func (d *Dispatcher) reportProgress() {
	for service.Sleep(d.open, ackWait/4) == nil {
		if !d.client.conn.IsConnected() {
			continue
		}
		d.mu.Lock()
		for _, r := range d.runners {
			_ = r.delivery.InProgress() // else another dispatcher takes over
		}
		d.mu.Unlock()
		d.recall(false)
	}
}

// recall has the broker deliver deferred jobs again: all, or those that now have room.
func (d *Dispatcher) recall(all bool) {
	d.mu.Lock()
	acks := d.backlog.recall(all)
	d.mu.Unlock()
	for _, subject := range acks {
		_ = d.client.conn.Publish(subject, []byte("-NAK")) // else it comes when its delay is up
	}
}

// retryPause is the wait before something that just failed is tried again.
const retryPause = 200 * time.Millisecond

// ackWait is how long a dead dispatcher's jobs wait for another.
const ackWait = 4 * time.Second

// A Provider makes stores with the copies that its broker needs.
type Provider interface {
	Stream(context.Context, jetstream.StreamConfig) (jetstream.Stream, error)
	ObjectStore(context.Context, jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error)
}

// Storage says how a dispatcher sets up the job store.
type Storage struct {
	Provider Provider
	// Keep is how long a job stays after its last change.
	Keep time.Duration
	// MaxSize bounds all jobs together, in bytes. Zero leaves that to the broker.
	MaxSize int
	// Guest leaves an existing store as it is.
	Guest bool
	// Lender has what jobs must not store. It is nil but in a gateway.
	Lender Lender
}

// provision returns the queue of specs, which all dispatchers share.
func (d *Dispatcher) provision(ctx context.Context, s Storage) (jetstream.Consumer, error) {
	if s.Guest {
		if queue, err := d.openQueue(ctx); err == nil {
			return queue, nil
		}
	}
	_, err := s.Provider.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: blobBucket, TTL: s.Keep})
	if err == nil {
		_, err = s.Provider.Stream(ctx, jetstream.StreamConfig{
			Name: streamName, Subjects: []string{specPrefix + "*", heldPrefix + "*", recordPrefix + "*", eventPrefix + "*.*"},
			MaxMsgsPerSubject: 1, MaxAge: s.Keep, Metadata: map[string]string{maxSizeKey: strconv.Itoa(s.MaxSize)},
			Discard:   jetstream.DiscardNew, // if the account bounds it, a full stream must not drop accepted jobs
			RePublish: &jetstream.RePublish{Source: eventPrefix + "*.*", Destination: newsPrefix + "$1.$2", HeadersOnly: true},
		})
	}
	if err != nil {
		return nil, err
	}
	return d.openQueue(ctx)
}

func (d *Dispatcher) openQueue(ctx context.Context) (queue jetstream.Consumer, err error) {
	err = store.Retry(ctx, func(ctx context.Context) error {
		stream, err := d.client.js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		d.maxAge.Store(int64(cmp.Or(stream.CachedInfo().Config.MaxAge, math.MaxInt64)))
		queue, err = stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: queueName, FilterSubject: specPrefix + "*", AckWait: ackWait, MaxAckPending: -1,
		})
		return err
	})
	return queue, err
}
