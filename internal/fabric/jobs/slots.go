package jobs

import (
	"container/list"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// slots limits a dispatcher to each worker's max_calls, which it shares among
// the worker's services. A job that waits here, and not at a worker, is safe
// from that worker's death.
type slots struct {
	mu      sync.Mutex
	workers map[*registry.Worker]*workerSlots
}

type workerSlots struct {
	size, used int64
	lines      map[string]*line // by service, while it has jobs here
}

type line struct {
	held    int64
	waiting list.List // of *ticket, oldest first
}

// A ticket is a place in a line, and then a slot.
type ticket struct {
	at      *workerSlots
	service string
	place   *list.Element // nil once granted
	granted chan struct{}
}

// load is the length of the line that a service's job would join, for the worker's size.
func (w *workerSlots) load(service string) float64 {
	if w == nil {
		return 0
	}
	length := w.used
	if l := w.lines[service]; l != nil {
		length += int64(l.waiting.Len())
	}
	return float64(length) / float64(w.size)
}

func (w *workerSlots) grant() {
	for service, l := range w.lines {
		for l.waiting.Len() > 0 && limit.Fair(w.size, w.used, l.held, 1) {
			t := l.waiting.Remove(l.waiting.Front()).(*ticket)
			t.place = nil
			close(t.granted)
			l.held++
			w.used++
		}
		if l.held == 0 && l.waiting.Len() == 0 {
			delete(w.lines, service)
		}
	}
}

// join picks the worker with the shortest line. Leave must follow.
func (s *slots) join(workers []*registry.Worker, service string) (best *registry.Worker, t *ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := rand.N(len(workers))
	for i := range workers {
		if w := workers[(start+i)%len(workers)]; best == nil || s.workers[w].load(service) < s.workers[best].load(service) {
			best = w
		}
	}
	if s.workers[best] == nil {
		if s.workers == nil {
			s.workers = map[*registry.Worker]*workerSlots{}
		}
		maps.DeleteFunc(s.workers, func(w *registry.Worker, at *workerSlots) bool { return len(at.lines) == 0 && !w.Available() })
		s.workers[best] = &workerSlots{size: int64(best.Info().MaxCalls), lines: map[string]*line{}}
	}
	t = &ticket{at: s.workers[best], service: service, granted: make(chan struct{})}
	if t.at.lines[service] == nil {
		t.at.lines[service] = new(line)
	}
	t.place = t.at.lines[service].waiting.PushBack(t)
	t.at.grant()
	return best, t
}

func (s *slots) leave(t *ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := t.at.lines[t.service]; t.place != nil {
		l.waiting.Remove(t.place)
	} else {
		l.held--
		t.at.used--
	}
	t.at.grant()
}

// reserve waits for a slot at a worker that can run the job: the named one, or
// any. It gives up on a named worker that stays away, and returns nil, unless
// the route waits for it.
func (d *Dispatcher) reserve(ctx context.Context, s *spec, name string, r route) (w *registry.Worker, release func(), err error) {
	registry := d.client.registry
	changes, stop := service.Changes(registry.Watch)
	defer stop()
	for seen := time.Now(); ctx.Err() == nil && d.open.Err() == nil; {
		var t *ticket
		var granted chan struct{}
		var recheck <-chan time.Time
		if workers := d.candidates(ctx, s, name, r); len(workers) > 0 {
			w, t = d.slots.join(workers, s.Service)
			granted = t.granted
		} else if name != "" && !slices.Contains(r.Wait, name) && min(time.Since(seen), registry.Steady()) > wire.Silence {
			return nil, nil, nil
		} else {
			recheck = time.After(wire.Pulse / 3)
		}
		select {
		case <-granted:
			return w, sync.OnceFunc(func() { d.slots.leave(t) }), nil
		case <-changes:
		case <-recheck:
		case <-ctx.Done():
		case <-d.open.Done():
		}
		if t != nil {
			d.slots.leave(t)
			seen = time.Now()
		}
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	return nil, nil, d.open.Err()
}

func (d *Dispatcher) candidates(ctx context.Context, s *spec, name string, r route) []*registry.Worker {
	offer := func(w *registry.Worker) wire.Announcement { return w.Info().Services[s.Service] }
	workers := slices.DeleteFunc(d.client.registry.Hosts(s.Service), func(w *registry.Worker) bool {
		return !w.Available() || offer(w).State != service.Ready || (name != "" && w.Name != name) || !w.Among(r.Allowed)
	})
	if name == "" {
		workers = d.accepting(ctx, s, workers, r.Varied)
	}
	if s.Definition == "" && !slices.ContainsFunc(workers, func(w *registry.Worker) bool { return offer(w).Digest != offer(workers[0]).Digest }) {
		return workers
	}
	// Workers differ during an upgrade, so not all may have the task, or this definition of it.
	able := slices.DeleteFunc(slices.Clone(workers), func(w *registry.Worker) bool {
		return !d.client.registry.Offers(ctx, w, s.Service, s.Tool, s.Definition)
	})
	if len(able) == 0 && s.Definition == "" {
		return workers // whose answer says what is wrong
	}
	return able
}

// accepting keeps the workers whose own definition accepts a job's arguments. If
// none does and its sites varied, it waits for one.
func (d *Dispatcher) accepting(ctx context.Context, s *spec, workers []*registry.Worker, varied bool) []*registry.Worker {
	digest := func(w *registry.Worker) string { return w.Info().Services[s.Service].Digest }
	if !varied && !slices.ContainsFunc(workers, func(w *registry.Worker) bool { return digest(w) != digest(workers[0]) }) {
		return workers
	}
	req, err := unpack[service.Request](ctx, d.client, s.Request)
	if err != nil {
		return nil
	}
	accepting := slices.DeleteFunc(slices.Clone(workers), func(w *registry.Worker) bool {
		return !d.client.registry.Accepts(ctx, w, s.Service, s.Tool, req.Args)
	})
	if len(accepting) == 0 && !varied {
		return workers // whose answer says what is wrong
	}
	return accepting
}
