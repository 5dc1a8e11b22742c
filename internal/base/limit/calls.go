package limit

import (
	"container/list"
	"context"
	"sync"
)

// Calls shares a number of open calls among users and services. One user's
// calls to one service get what [Fair] allows. All of a user's calls, or all of
// a service's, get nine tenths: so a user who waits for a hung service can still
// call the others, and a service that one user floods still takes other users.
// It is safe for concurrent use.
type Calls struct {
	size int64

	mu              sync.Mutex
	open            int64
	users, services counts[string]
	pairs           counts[pair]
	waiting         map[pair]*list.List // of chan struct{}, oldest first
}

type pair struct{ user, service string }

// counts has no entry for zero.
type counts[K comparable] map[K]int64

func (c counts[K]) add(key K, n int64) {
	if c[key] += n; c[key] == 0 {
		delete(c, key)
	}
}

// NewCalls makes room for the given number of calls.
func NewCalls(size int) *Calls {
	return &Calls{size: int64(size), users: counts[string]{}, services: counts[string]{}, pairs: counts[pair]{}, waiting: map[pair]*list.List{}}
}

// Enter opens a call whose service is not yet known. Leave must follow true.
func (c *Calls) Enter(user string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admitsUser(user, 1) {
		return false
	}
	c.countUser(user, 1)
	return true
}

// Leave ends what Enter began.
func (c *Calls) Leave(user string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countUser(user, -1)
}

// Assign counts an open call against its service. Unassign must follow true.
func (c *Calls) Assign(user, service string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.admitsPair(pair{user, service}, 0) {
		return false
	}
	c.countPair(pair{user, service}, 1)
	return true
}

// Unassign ends what Assign began.
func (c *Calls) Unassign(user, service string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countPair(pair{user, service}, -1)
}

// Take is Enter and Assign in one step. Give must follow true.
func (c *Calls) Take(user, service string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.take(pair{user, service})
}

// Wait is Take that waits for a Give, until the context ends. The caller bounds
// how many wait.
func (c *Calls) Wait(ctx context.Context, user, service string) error {
	p, granted := pair{user, service}, make(chan struct{})
	c.mu.Lock()
	if c.take(p) {
		c.mu.Unlock()
		return nil
	}
	if c.waiting[p] == nil {
		c.waiting[p] = list.New()
	}
	place := c.waiting[p].PushBack(granted)
	c.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-granted:
		c.give(p)
	default:
		c.dequeue(p, place)
	}
	return context.Cause(ctx)
}

// Give ends what Take or Wait began.
func (c *Calls) Give(user, service string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.give(pair{user, service})
}

func (c *Calls) take(p pair) bool {
	if !c.admitsUser(p.user, 1) || !c.admitsPair(p, 1) {
		return false
	}
	c.countUser(p.user, 1)
	c.countPair(p, 1)
	return true
}

func (c *Calls) give(p pair) {
	c.countUser(p.user, -1)
	c.countPair(p, -1)
	for next, queue := range c.waiting {
		for queue.Len() > 0 && c.take(next) {
			close(queue.Front().Value.(chan struct{}))
			c.dequeue(next, queue.Front())
		}
	}
}

func (c *Calls) dequeue(p pair, place *list.Element) {
	if c.waiting[p].Remove(place); c.waiting[p].Len() == 0 {
		delete(c.waiting, p)
	}
}

func (c *Calls) admitsUser(user string, n int64) bool {
	return Fair(c.size, c.open, third(c.users[user]), n)
}

func (c *Calls) admitsPair(p pair, n int64) bool {
	return Fair(c.size, c.open, max(c.pairs[p], third(c.services[p.service])), n)
}

func (c *Calls) countUser(user string, n int64) {
	c.open += n
	c.users.add(user, n)
}

func (c *Calls) countPair(p pair, n int64) {
	c.services.add(p.service, n)
	c.pairs.add(p, n)
}
