// Package router chooses where a call runs: in the gateway's own process, on
// one other worker, or on all of them.
package router

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// Self is the worker in a gateway's own process.
type Self interface {
	Name() string
	Instance() string
	// Adopt makes a call that is under way in this process a job's, as if it
	// had come with the key. Its notices and its outcome go to the functions.
	Adopt(key string, req *service.Request, cancel context.CancelFunc) (notify func(service.Notice), finish func(*service.Reply, error))
}

// A Router is the [service.Directory] of a gateway: its own services, and then
// those of other workers. Its services need the request's [service.Call].
type Router struct {
	local  service.Directory
	remote service.Set
	// shown maps a service's catalog to the one that stands for it, until
	// something changes.
	shown atomic.Pointer[sync.Map]
	// fleets has the services with several sites, by name.
	fleets atomic.Pointer[map[string]*fleet]

	registry *registry.Registry
	self     Self
	log      *slog.Logger
	stale    service.Signal

	ctx  context.Context // ends at Close
	stop context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	services map[string]*pool
	fetching map[fetchID]bool
}

type fetchID struct {
	worker  *registry.Worker
	service string
}

// New follows the other workers' services until Close.
func New(workers *registry.Registry, local service.Directory, self Self, log *slog.Logger) *Router {
	r := &Router{local: local, registry: workers, self: self, log: log, services: map[string]*pool{}, fetching: map[fetchID]bool{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.shown.Store(new(sync.Map))
	r.fleets.Store(&map[string]*fleet{})
	stopForgetting := r.Watch(func() { r.shown.Store(new(sync.Map)) })
	changes, stop := service.Changes(r.stale.Watch)
	stopWatching := workers.Watch(r.stale.Fire)
	stopWatchingLocal := local.Watch(r.stale.Fire)
	r.work.Go(func() {
		defer stop()
		defer stopWatchingLocal()
		defer stopWatching()
		defer stopForgetting()
		for {
			r.update()
			select {
			case <-changes:
			case <-r.ctx.Done():
				return
			}
		}
	})
	return r
}

// Close stops following the workers.
func (r *Router) Close() {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.work.Wait()
}

// Names lists the services in sorted order.
func (r *Router) Names() []string {
	names := append(r.local.Names(), r.remote.Names()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Watch implements [service.Directory].
func (r *Router) Watch(changed func()) (stop func()) {
	stopLocal, stopRemote := r.local.Watch(changed), r.remote.Watch(changed)
	return func() {
		stopLocal()
		stopRemote()
	}
}

// Get prefers the local service, unless that is down and another worker's is ready.
func (r *Router) Get(name string) service.Service {
	s := r.local.Get(name)
	if s == nil || s.Catalog().State == service.Down {
		if remote := r.remote.Get(name); remote != nil && (s == nil || remote.Catalog().State == service.Ready) {
			s = remote
		}
	}
	if s == nil {
		return nil
	}
	return routed{s, r, name}
}

// Recall returns once the sites that are away count in what is listed.
func (r *Router) Recall(ctx context.Context) {
	r.registry.Recall(ctx)
	_ = r.registry.CatchUp(ctx) // else this worker's own offers come a moment later
	r.update()
}

// Refresh asks every worker what it offers, and returns once that is listed.
func (r *Router) Refresh(ctx context.Context) error {
	r.registry.RollCall()
	if err := r.registry.Settled(ctx); err != nil {
		return err
	}
	for _, w := range r.others() {
		for name := range w.Info().Services {
			if _, err := r.registry.Catalog(ctx, w, name); err != nil {
				r.log.Warn("cannot list a remote service", "error", err)
			}
		}
	}
	r.update()
	return ctx.Err()
}

// Workers get reconnectTime to come back to a broker, and listingTime to send
// their catalogs too.
const reconnectTime, listingTime = 2 * wire.Pulse, 2 * wire.Silence

// Incomplete reports whether a live worker's services may be missing from the
// list, as they are while the broker is away and just after it has come back.
func (r *Router) Incomplete() bool {
	if !r.registry.Arriving(listingTime) {
		return false
	}
	for _, w := range r.others() {
		for name := range w.Info().Services {
			if r.remote.Get(name) == nil {
				return true
			}
		}
	}
	return r.registry.Arriving(reconnectTime)
}

func (r *Router) others() (workers []*registry.Worker) {
	for _, w := range r.registry.Workers() {
		if w.Instance != r.self.Instance() && !w.Info().Draining {
			workers = append(workers, w)
		}
	}
	return workers
}

func (r *Router) update() {
	r.mu.Lock()
	defer r.mu.Unlock()
	hosts := map[string][]host{}
	for _, w := range r.others() {
		for name, offer := range w.Info().Services {
			catalog := r.registry.Cached(offer.Digest)
			if catalog == nil {
				r.fetch(w, name, offer.Digest)
				catalog = r.services[name].catalogOf(w) // the old one serves meanwhile
			}
			if catalog != nil {
				hosts[name] = append(hosts[name], host{w, catalog})
			}
		}
	}
	// First, so that no service is listed without its other sites.
	if r.updateFleets(hosts) {
		defer r.remote.Fire()
	}
	for name, p := range r.services {
		if hosts[name] == nil {
			delete(r.services, name)
			r.remote.Put(name, nil)
			p.Publish(&service.Catalog{State: service.Down, Error: "its last worker is gone"})
		}
	}
	for name, list := range hosts {
		if p := r.services[name]; p != nil {
			p.set(list)
			continue
		}
		p := &pool{router: r}
		p.set(list)
		r.services[name] = p
		r.remote.Put(name, p)
	}
}

// fetch gets a catalog aside, so that a slow worker delays no other's listing.
func (r *Router) fetch(w *registry.Worker, name, digest string) {
	id, ctx := fetchID{w, name}, r.ctx
	if r.fetching[id] || ctx.Err() != nil {
		return
	}
	r.fetching[id] = true
	r.work.Go(func() {
		_, err := r.registry.Catalog(ctx, w, name)
		if err != nil && ctx.Err() == nil && w.Available() {
			r.log.Warn("cannot list a remote service", "error", err)
		}
		if r.registry.Cached(digest) == nil && w.Info().Services[name].Digest == digest {
			_ = service.Sleep(ctx, wire.Pulse/3) // asking again at once would fail alike
		}
		r.mu.Lock()
		delete(r.fetching, id)
		r.mu.Unlock()
		r.stale.Fire()
	})
}

// routed is a service wherever it runs.
type routed struct {
	service.Service
	router *Router
	name   string
}

func (s routed) Catalog() *service.Catalog {
	if v := s.view(); v != nil {
		return v.Catalog
	}
	own, cache := s.Service.Catalog(), s.router.shown.Load()
	shown, ok := cache.Load(own)
	if !ok {
		shown, _ = cache.LoadOrStore(own, Published(own))
	}
	return shown.(*service.Catalog)
}

// Handle chooses the worker, and notes it in the call's record so that any
// gateway can take the next round there.
func (s routed) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	c := req.Call
	_, remote := s.Service.(*pool)
	switch {
	case c.Worker != "":
		return s.router.resume(ctx, req)
	case onAll(req):
		return s.spread(ctx, req)
	case s.runsHere(req):
		return s.router.callLocal(ctx, req, s.Service.Handle)
	case req.Hosts != nil:
		return s.split(ctx, req)
	case remote && c.Workers == nil && !s.varies(req):
		return s.Service.Handle(ctx, req)
	}
	return s.callEligible(ctx, req)
}

func (r *Router) resume(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Call.Worker == r.self.Name() {
		return r.callLocal(ctx, req, service.Route(r.local))
	}
	for _, w := range r.registry.Workers() {
		if _, hosts := w.Info().Services[req.Service]; hosts && w.Name == req.Call.Worker {
			return r.callRemote(ctx, w, req)
		}
	}
	return nil, service.Errorf(service.CodeInvalidParams, "the worker that asked the question is gone: call %s again", req.Name)
}

func (r *Router) callLocal(ctx context.Context, req *service.Request, handle service.Handler) (*service.Reply, error) {
	req.Call.Worker = r.self.Name()
	if req.Call.Handover != nil {
		return r.handOverLocal(ctx, req, nil, handle)
	}
	return handle(ctx, req)
}

func (r *Router) callRemote(ctx context.Context, w *registry.Worker, req *service.Request) (*service.Reply, error) {
	req.Call.Worker = w.Name
	if req.Method != service.Subscribe {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, req.Service, w)
		defer cancel()
	}
	if req.Call.Handover != nil {
		return r.handOverRemote(ctx, w, req)
	}
	return r.registry.Call(ctx, w, req)
}

// withTimeout holds a call to the deadline that its workers announced, so that
// it also covers the wait for a slot, and a worker that never answers.
func withTimeout(ctx context.Context, name string, workers ...*registry.Worker) (context.Context, context.CancelFunc) {
	timeout := registry.Timeout(name, workers...)
	if timeout == 0 { // they have just dropped the service, and will say so
		timeout = time.Minute
	}
	return context.WithTimeoutCause(ctx, timeout, tooSlow(timeout))
}

// tooSlow is worded only if it comes to pass, since every call has one.
type tooSlow time.Duration

func (t tooSlow) Error() string { return t.Unwrap().Error() }

func (t tooSlow) Unwrap() error {
	return service.Exceeded("limits.call_time", service.CodeTimeout, "the call took longer than %v (the service's timeout, or its worker's limits.call_time)", time.Duration(t))
}
