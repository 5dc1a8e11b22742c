package registry

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/service"
)

// A pool is one service on the workers that host it.
type pool struct {
	service.Offer
	registry *Registry
	hosts    atomic.Pointer[[]host]
	turn     atomic.Uint32
}

type host struct {
	worker  *Worker
	catalog *service.Catalog
}

// set replaces the hosts. The service shows the catalog of the first that is ready.
func (p *pool) set(hosts []host) {
	p.hosts.Store(&hosts)
	first := max(slices.IndexFunc(hosts, func(h host) bool { return h.catalog.State == service.Ready }), 0)
	if shown := hosts[first].catalog; shown != p.Catalog() {
		p.Publish(shown)
	}
}

func (p *pool) catalogOf(w *Worker) *service.Catalog {
	if p != nil {
		for _, h := range *p.hosts.Load() {
			if h.worker == w {
				return h.catalog
			}
		}
	}
	return nil
}

// Handle passes a request to one worker, and to another only if the first
// certainly did not run it.
func (p *pool) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	hosts := *p.hosts.Load()
	if req.Pinned && len(hosts) > 1 {
		if shown := p.Catalog().Tool(req.Name); shown != nil {
			hosts = slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return !shown.Same(h.catalog.Tool(req.Name)) })
		}
		if len(hosts) == 0 {
			return nil, service.Errorf(service.CodeUnavailable, "the definition of %s has just changed: try again", req.Name)
		}
	}
	for {
		i := p.pick(hosts, req)
		reply, err := p.registry.round(ctx, hosts[i].worker, req)
		if len(hosts) == 1 || !NotRun(err) {
			return reply, err
		}
		hosts = slices.Delete(slices.Clone(hosts), i, i+1)
	}
}

// NotRun reports whether an error says that a request certainly did not run.
func NotRun(err error) bool {
	failure, ok := errors.AsType[*service.Error](err)
	return ok && failure.Code == service.CodeUnavailable
}

// pick prefers a host that can answer, then the least busy, then takes turns.
func (p *pool) pick(hosts []host, req *service.Request) (best int) {
	const unfit = math.MaxInt32
	start, least := int(p.turn.Add(1)%uint32(len(hosts))), int64(math.MaxInt64)
	for n := range hosts {
		i := (start + n) % len(hosts)
		h := hosts[i]
		cost := h.worker.calls.Load()
		if !h.worker.Available() || h.catalog.State != service.Ready {
			cost += unfit
		}
		if req.Method == service.CallTool && h.catalog.Tool(req.Name) == nil {
			cost += 2 * unfit
		}
		if cost < least {
			best, least = i, cost
		}
	}
	return best
}
