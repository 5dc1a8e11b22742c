package jobs

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// slots limits a dispatcher to each worker's max_calls. A job that waits
// here, and not at a worker, is safe from that worker's death.
type slots struct {
	mu    sync.Mutex
	lines map[*registry.Worker]*line
}

type line struct {
	taken chan struct{}
	// length counts those who hold a slot or wait for one.
	length int
}

// join picks the worker with the shortest line for its size.
func (s *slots) join(workers []*registry.Worker) (best *registry.Worker, l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	load := func(w *registry.Worker) float64 {
		if l := s.lines[w]; l != nil {
			return float64(l.length) / float64(cap(l.taken))
		}
		return 0
	}
	start := rand.N(len(workers))
	for i := range workers {
		if w := workers[(start+i)%len(workers)]; best == nil || load(w) < load(best) {
			best = w
		}
	}
	if s.lines[best] == nil {
		if s.lines == nil {
			s.lines = map[*registry.Worker]*line{}
		}
		maps.DeleteFunc(s.lines, func(w *registry.Worker, l *line) bool { return l.length == 0 && !w.Available() })
		s.lines[best] = &line{taken: make(chan struct{}, best.Info().MaxCalls)}
	}
	l = s.lines[best]
	l.length++
	return best, l
}

func (s *slots) leave(l *line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.length--
}

// reserve waits for a slot at a worker that can run the job: the named one, or
// any. It gives up on a named worker that stays away, and returns nil.
func (d *Dispatcher) reserve(ctx context.Context, s *spec, name string) (w *registry.Worker, release func(), err error) {
	registry := d.client.registry
	changes, stop := service.Changes(registry.Watch)
	defer stop()
	for seen := time.Now(); ctx.Err() == nil && d.open.Err() == nil; {
		var l *line
		var taken chan struct{}
		var recheck <-chan time.Time
		if workers := d.candidates(ctx, s, name); len(workers) > 0 {
			w, l = d.slots.join(workers)
			taken = l.taken
		} else if name != "" && min(time.Since(seen), registry.Steady()) > wire.Silence {
			return nil, nil, nil
		} else {
			recheck = time.After(wire.Pulse / 3)
		}
		select {
		case taken <- struct{}{}:
			return w, sync.OnceFunc(func() { <-taken; d.slots.leave(l) }), nil
		case <-changes:
		case <-recheck:
		case <-ctx.Done():
		case <-d.open.Done():
		}
		if l != nil {
			d.slots.leave(l)
			seen = time.Now()
		}
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	return nil, nil, d.open.Err()
}

func (d *Dispatcher) candidates(ctx context.Context, s *spec, name string) []*registry.Worker {
	offer := func(w *registry.Worker) wire.Announcement { return w.Info().Services[s.Service] }
	workers := slices.DeleteFunc(d.client.registry.Hosts(s.Service), func(w *registry.Worker) bool {
		return !w.Available() || offer(w).State != service.Ready || (name != "" && w.Name != name)
	})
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
