package jobs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/fabric/store"
)

// ErrFull means that the job store, or one user's share of it, has no room.
var ErrFull = errors.New("no room in the job store")

const (
	// maxSizeKey is where the stream's metadata has jobs.max_size, for every client to see.
	maxSizeKey = "toolfab.max_size"
	// ownerHeader names the user on a spec, so that a tally need not read it.
	ownerHeader = "Toolfab-Owner"
	// jobSize is what a job is counted as at submission, apart from large values.
	jobSize = 1 << 10
	// smallValue is the size up to which an accepted job's value is always stored.
	smallValue = 4 << 10
	// measureEvery is the longest that the writes of other processes may go uncounted.
	measureEvery = time.Second
)

// account names whose share a job counts against. An operator's job has none.
func (h Head) account() string {
	if h.Operator {
		return ""
	}
	return "user=" + url.QueryEscape(h.Owner)
}

// A quota bounds the job store, in all and for each user, by refusing writes
// before they are made. A bound on the streams themselves would also stop the
// records of jobs that were accepted.
type quota struct {
	client *Client
	// turn is held while the broker is asked. It guards the two times.
	turn                  chan struct{}
	measured, tallyExpiry time.Time

	mu      sync.Mutex
	size    int64
	setting string           // what sets the size
	stored  int64            // when last measured
	added   int64            // by this process since then
	held    map[string]int64 // by account, once the store is nearly full
	writing map[string]int64 // by account, for the writes under way
	pending int64            // the sum of writing
}

func newQuota(c *Client) *quota {
	return &quota{client: c, turn: make(chan struct{}, 1), size: math.MaxInt64, writing: map[string]int64{}}
}

func (q *quota) used() int64 { return q.stored + q.added + q.pending }

// reserve makes room for a write, or returns [ErrFull]. Done must follow the write.
func (q *quota) reserve(ctx context.Context, h Head, n int64) (done func(), err error) {
	if err := store.Retry(ctx, q.client.made); err != nil { // until then its size is not known
		return nil, err
	}
	account := h.account()
	if err := q.refresh(ctx, account, n); err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch held := q.held[account] + q.writing[account]; {
	case q.used()+n > q.size:
		q.client.Hits.Hit("jobs.max_size")
		return nil, fmt.Errorf("%w, which may hold %d bytes (%s): wait for jobs to expire, or run toolfab job purge", ErrFull, q.size, q.setting)
	case account != "" && !limit.Fair(q.size, q.used(), held, n):
		q.client.Hits.Hit("jobs.max_size", "user", h.Owner)
		return nil, fmt.Errorf("%w for this user, whose jobs hold %d of its %d bytes (%s): wait for them to expire, or ask an operator to purge them", ErrFull, held, q.size, q.setting)
	}
	q.writing[account] += n
	q.pending += n
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.writing[account] -= n; q.writing[account] == 0 {
			delete(q.writing, account)
		}
		q.pending -= n
		q.added += n
		if q.held != nil {
			q.held[account] += n
		}
	}, nil
}

// takeSpare counts a write that can be done without, if the store is not nearly full.
func (q *quota) takeSpare(n int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used()+n > q.size-q.size/8 {
		q.client.Hits.Hit("jobs.max_size", "dropped", "progress and log messages")
		return false
	}
	q.added += n
	return true
}

// refresh brings the figures up to date. It tallies each user's jobs only when
// the store is so full that one of them could be past their share.
func (q *quota) refresh(ctx context.Context, account string, n int64) error {
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	q.mu.Lock()
	much := q.added+n > q.size/64 // other processes may have written as much
	q.mu.Unlock()
	if much || time.Since(q.measured) > measureEvery {
		// If the broker cannot tell, the last figures stand, and the write finds out what is wrong.
		if err := q.measure(ctx); !errors.Is(err, jetstream.ErrStreamNotFound) {
			q.measured = time.Now()
		}
	}
	q.mu.Lock()
	roomy := limit.Fair(q.size, q.used(), q.used(), n)
	stale := !roomy && account != "" && (q.held == nil || time.Now().After(q.tallyExpiry))
	if stale {
		q.held = map[string]int64{}
	}
	q.mu.Unlock()
	if !stale {
		return nil
	}
	began := time.Now()
	held, err := q.client.tally(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.held = nil
		return fmt.Errorf("counting each user's jobs: %w", err)
	}
	for account, n := range held {
		q.held[account] += n
	}
	q.tallyExpiry = time.Now().Add(max(measureEvery, 20*time.Since(began))) // so that tallies take little of a core
	return nil
}

func (q *quota) measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	q.mu.Lock()
	counted := q.added
	q.mu.Unlock()
	var stored, allowed int64 = 0, math.MaxInt64
	allow := func(n int64) {
		if n > 0 {
			allowed = min(allowed, n)
		}
	}
	var config jetstream.StreamConfig
	for _, name := range []string{"OBJ_" + blobBucket, streamName} {
		stream, err := q.client.js.Stream(ctx, name)
		if err != nil {
			return err
		}
		config = stream.CachedInfo().Config
		stored += int64(stream.CachedInfo().State.Bytes) //nolint:gosec // no disk is that large
		allow(config.MaxBytes)
	}
	if account, err := q.client.js.AccountInfo(ctx); err == nil { // a credential may not be allowed to ask
		limits, copies := store.Limits(account, config.Replicas)
		allow(limits.StoreMaxStreamBytes)
		allow(limits.MaxStore / copies / 4)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.size, q.setting = allowed, "the maximum bytes that the broker's disk or account allows one store"
	if size, err := strconv.ParseInt(config.Metadata[maxSizeKey], 10, 64); err == nil && size > 0 && size < allowed {
		q.size, q.setting = size, "jobs.max_size"
	}
	if stored < q.stored-q.stored/8 { // jobs were purged, or have expired
		q.held = nil
	}
	q.stored, q.added = stored, q.added-counted
	return nil
}

// tally adds up the bytes that each account's jobs take.
func (c *Client) tally(ctx context.Context) (map[string]int64, error) {
	const framing = 30 // of a message in the broker's files
	held, accounts := map[string]int64{}, map[string]string{}
	err := store.Walk(ctx, c.js, streamName, true, func(m jetstream.Msg) error {
		id := idOf(m.Subject())
		if account := m.Headers().Get(ownerHeader); account != "" {
			accounts[id] = account
		}
		size, _ := strconv.ParseInt(m.Headers().Get(nats.MsgSize), 10, 64)
		held[accounts[id]] += size + int64(len(m.Subject())) + framing
		return nil
	})
	if err != nil {
		return nil, err
	}
	blobs, err := c.listBlobs(ctx)
	for _, blob := range blobs {
		id, _, _ := strings.Cut(blob.Name, ".")
		held[accounts[id]] += int64(blob.Size) //nolint:gosec // no disk is that large
	}
	return held, err
}
