package router

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A pool is one service on the workers that host it.
type pool struct {
	service.Offer
	router *Router
	hosts  atomic.Pointer[[]host]
	turn   atomic.Uint32
}

type host struct {
	worker  *registry.Worker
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

func (p *pool) catalogOf(w *registry.Worker) *service.Catalog {
	if p != nil {
		for _, h := range *p.hosts.Load() {
			if h.worker == w {
				return h.catalog
			}
		}
	}
	return nil
}

// Handle is for a request that any of the workers may take.
func (p *pool) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	hosts := *p.hosts.Load()
	if c := req.Call; c.Exact && c.Tool != nil {
		hosts = slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return !c.Tool.Same(h.catalog.Tool(req.Name)) })
		if len(hosts) == 0 {
			return nil, service.Errorf(service.CodeUnavailable, "the definition of %s has just changed: try again", req.Name)
		}
	}
	return p.router.callOneOf(ctx, hosts, req, p.turn.Add(1))
}

// callOneOf passes a request to one worker, and to another only if the first
// certainly did not run it.
func (r *Router) callOneOf(ctx context.Context, hosts []host, req *service.Request, turn uint32) (*service.Reply, error) {
	for {
		i := pick(hosts, req, turn)
		reply, err := r.callRemote(ctx, hosts[i].worker, req)
		if len(hosts) == 1 || !registry.NotRun(err) {
			return reply, err
		}
		hosts = slices.Delete(slices.Clone(hosts), i, i+1)
	}
}

// pick prefers a host that can answer, then the least busy, then takes turns.
func pick(hosts []host, req *service.Request, turn uint32) (best int) {
	const unfit = math.MaxInt32
	start, least := int(turn%uint32(len(hosts))), int64(math.MaxInt64)
	for n := range hosts {
		i := (start + n) % len(hosts)
		h := hosts[i]
		cost := h.worker.Calls()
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
