package limit

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// perCall is the memory that is set aside for each open call, which covers
	// a message of up to smallMessage bytes.
	perCall, smallMessage = 128 << 10, 16 << 10
	// poolPart is how many times the pool goes into the whole. A message is
	// copied on its way, and the garbage collector needs room too.
	poolPart = 8
	// maxMemoryWait is how long a result waits for room, each time that it needs more.
	maxMemoryWait = 30 * time.Second
)

// ErrMemory is the error of a call whose result found no room.
var ErrMemory = errors.New("the call ran, but there is no room in memory for its result (limits.memory): ask for less, or try again later")

// neverFits is the [ErrMemory] of a result that no wait would make room for.
type neverFits struct{}

func (neverFits) Is(target error) bool { return target == ErrMemory }

func (neverFits) Error() string {
	return "the call ran, but its result takes more than an eighth of limits.memory: ask for less, or have the operator raise that limit"
}

// Memory bounds the large requests and results that one process holds. Owners
// share a pool as [Fair] allows. One result at a time may also use a spare of the
// same size, so that results which are half read cannot all wait for each other.
// It is safe for concurrent use, and a nil *Memory bounds nothing.
type Memory struct {
	total int64
	pool  *Share
	hits  *Hits

	mu    sync.Mutex
	spare *Claim        // its holder, if any
	freed chan struct{} // closed at the next release; nil if nobody waits
	// The owner that had the spare last lets others that wait go first.
	last    string
	waiting counts[string]
}

// NewMemory makes the bound for a process that may use the given bytes in all.
func NewMemory(total int64, hits *Hits) *Memory {
	return &Memory{total: total, pool: NewShare(total / poolPart), hits: hits, waiting: counts[string]{}}
}

// MaxCalls is how many open calls the memory has room for.
func (m *Memory) MaxCalls() int {
	if m == nil {
		return math.MaxInt32
	}
	return int(min(max(m.total/perCall, 1), math.MaxInt32))
}

// Part is the bytes that a cache may hold: most, or else one nth of the whole if that is less.
func (m *Memory) Part(n, most int64) int64 {
	if m == nil {
		return most
	}
	return min(m.total/n, most)
}

func (m *Memory) countWaiting(owner string, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.waiting.add(owner, n); n < 0 && m.spare == nil {
		m.wake() // someone may have left the spare for this owner
	}
}

func (m *Memory) othersWait(owner string) bool {
	return len(m.waiting) > 1 || len(m.waiting) == 1 && m.waiting[owner] == 0
}

func (m *Memory) wake() {
	if m.freed != nil {
		close(m.freed)
		m.freed = nil
	}
}

// Claim starts the account of one call. Release must follow.
func (m *Memory) Claim(owner string) *Claim {
	if m == nil {
		return nil
	}
	return &Claim{memory: m, owner: owner}
}

// A Claim is the memory that one call holds. It counts nothing if it is nil, or
// once it has been released.
type Claim struct {
	memory *Memory
	owner  string
	// These spare a small call the lock.
	used, released atomic.Bool

	// Guarded by the memory's mutex.
	request, result int64 // the sizes that are covered
	pooled          int64 // how much of them is from the pool
}

// CoverRequest makes room for a request that has reached the given size, or
// reports false.
func (c *Claim) CoverRequest(size int) bool {
	if c == nil || size <= smallMessage {
		return true
	}
	c.used.Store(true)
	c.memory.mu.Lock()
	more := int64(size) - c.request
	ok := more <= 0 || c.released.Load() || c.take(more)
	if ok {
		c.request = max(c.request, int64(size))
	}
	c.memory.mu.Unlock()
	if !ok {
		c.hit()
	}
	return ok
}

// Cover makes room for a result that is already in memory, or on a stream that
// other calls share, and so cannot wait. It fails with [ErrMemory].
func (c *Claim) Cover(size int) error {
	ok, freed := c.cover(size)
	switch {
	case ok:
		return nil
	case freed == nil:
		return neverFits{}
	}
	return ErrMemory
}

// Await is Cover for a result that holds up no other call, and waits a while for room.
func (c *Claim) Await(ctx context.Context, size int) error {
	ok, freed := c.cover(size)
	if ok {
		return nil
	}
	c.memory.countWaiting(c.owner, 1)
	defer c.memory.countWaiting(c.owner, -1)
	for timeout := time.After(maxMemoryWait); freed != nil; {
		select {
		case <-freed:
		case <-timeout:
			return ErrMemory
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if ok, freed = c.tryCover(int64(size)); ok {
			return nil
		}
	}
	return neverFits{}
}

func (c *Claim) cover(size int) (ok bool, freed <-chan struct{}) {
	if c == nil || size <= smallMessage {
		return true, nil
	}
	if ok, freed = c.tryCover(int64(size)); !ok {
		c.hit()
	}
	return ok, freed
}

// tryCover says when to try again, unless the size can never fit.
func (c *Claim) tryCover(size int64) (ok bool, freed <-chan struct{}) {
	m := c.memory
	c.used.Store(true)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case size <= c.result || c.released.Load():
		return true, nil
	case size > m.pool.Size()+smallMessage: // with room for an envelope
		return false, nil
	case m.spare == c || c.withinShare(size-c.result) && c.take(size-c.result):
	case m.spare == nil && (c.owner != m.last || !m.othersWait(c.owner)):
		m.spare, m.last = c, c.owner
	default:
		if m.freed == nil {
			m.freed = make(chan struct{})
		}
		return false, m.freed
	}
	c.result = size
	return true, nil
}

// withinShare keeps an owner to three quarters of the pool. [Fair] alone would
// let one step take all of it, and a result of known size comes in one step.
func (c *Claim) withinShare(n int64) bool {
	pool := c.memory.pool
	return pool.Held(c.owner)+n <= pool.Size()-pool.Size()/4
}

func (c *Claim) take(n int64) bool {
	if !c.memory.pool.Take(c.owner, n) {
		return false
	}
	c.pooled += n
	return true
}

func (c *Claim) hit() { c.memory.hits.Hit("limits.memory", "user", c.owner) }

// Release gives back all that the call holds.
func (c *Claim) Release() {
	if c == nil || c.released.Swap(true) || !c.used.Load() {
		return
	}
	m := c.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pool.Give(c.owner, c.pooled)
	if m.spare == c {
		m.spare = nil
	}
	m.wake()
}

// A Meter reads a result, and waits for room for it as it comes.
type Meter struct {
	ctx   context.Context
	claim *Claim
	in    io.Reader
	read  int
}

// Meter counts what is read from a stream that no other call shares.
func (c *Claim) Meter(ctx context.Context, in io.Reader) *Meter {
	return &Meter{ctx: ctx, claim: c, in: in}
}

func (m *Meter) Read(p []byte) (int, error) {
	n, err := m.in.Read(p)
	m.read += n
	if full := m.claim.Await(m.ctx, m.read); full != nil {
		return 0, full
	}
	return n, err
}

// Restart says that what has been read so far is no longer held.
func (m *Meter) Restart() { m.read = 0 }

type claimKey struct{}

// WithClaim passes a claim to a reader that takes nothing of a call but its context.
func WithClaim(ctx context.Context, c *Claim) context.Context {
	return context.WithValue(ctx, claimKey{}, c)
}

// ReadAll reads a result of up to size bytes, under the context's claim if it has one.
func ReadAll(ctx context.Context, in io.Reader, size int64) ([]byte, error) {
	c, _ := ctx.Value(claimKey{}).(*Claim)
	return io.ReadAll(c.Meter(ctx, io.LimitReader(in, size)))
}
