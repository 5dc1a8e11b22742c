package registry

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// Self is the worker in a gateway's own process.
type Self interface {
	Name() string
	Instance() string
	// Adopt makes a call that is under way in this process a job's, as if it
	// had come with the key. Its notices and its outcome go to the functions.
	Adopt(key string, cancel context.CancelFunc) (notify func(service.Notice), finish func(*service.Reply, error))
}

// A Directory is the [service.Directory] of a gateway: its own services, and
// then those of other workers.
type Directory struct {
	merged service.Directory
	local  service.Directory
	far    service.Set
	// shown maps a service's catalog to the one that stands for it, until
	// something changes.
	shown atomic.Pointer[sync.Map]

	registry *Registry
	self     Self
	log      *slog.Logger
	stale    service.Signal

	mu       sync.Mutex
	services map[string]*pool
	fetching map[fetchID]bool
}

type fetchID struct {
	worker  *Worker
	service string
}

// Directory follows the other workers' services until the registry is closed.
func (r *Registry) Directory(local service.Directory, self Self, log *slog.Logger) *Directory {
	d := &Directory{local: local, registry: r, self: self, log: log, services: map[string]*pool{}, fetching: map[fetchID]bool{}}
	d.merged = service.Overlay(local, &d.far)
	d.shown.Store(new(sync.Map))
	stopForgetting := d.Watch(func() { d.shown.Store(new(sync.Map)) })
	changes, stop := service.Changes(d.stale.Watch)
	stopWatching := r.Watch(d.stale.Fire)
	r.tasks.Go(func() {
		defer stop()
		defer stopWatching()
		defer stopForgetting()
		for {
			d.update()
			select {
			case <-changes:
			case <-r.ctx.Done():
				return
			}
		}
	})
	return d
}

// Refresh asks every worker what it offers, and returns once that is listed.
func (d *Directory) Refresh(ctx context.Context) error {
	d.registry.rollCall()
	if err := d.registry.Settled(ctx); err != nil {
		return err
	}
	for _, w := range d.others() {
		for name := range w.Info().Services {
			if _, err := d.registry.Catalog(ctx, w, name); err != nil {
				d.log.Warn("cannot list a remote service", "error", err)
			}
		}
	}
	d.update()
	return ctx.Err()
}

func (d *Directory) others() (workers []*Worker) {
	for _, w := range d.registry.Workers() {
		if w.Instance != d.self.Instance() && !w.Info().Draining {
			workers = append(workers, w)
		}
	}
	return workers
}

func (d *Directory) update() {
	d.mu.Lock()
	defer d.mu.Unlock()
	hosts := map[string][]host{}
	for _, w := range d.others() {
		for name, offer := range w.Info().Services {
			catalog := d.registry.catalogs.get(offer.Digest)
			if catalog == nil {
				d.fetch(w, name, offer.Digest)
				catalog = d.services[name].catalogOf(w) // the old one serves meanwhile
			}
			if catalog != nil {
				hosts[name] = append(hosts[name], host{w, catalog})
			}
		}
	}
	for name, p := range d.services {
		if hosts[name] == nil {
			delete(d.services, name)
			d.far.Put(name, nil)
			p.Publish(&service.Catalog{State: service.Down, Error: "its last worker is gone"})
		}
	}
	for name, list := range hosts {
		if p := d.services[name]; p != nil {
			p.set(list)
			continue
		}
		p := &pool{registry: d.registry}
		p.set(list)
		d.services[name] = p
		d.far.Put(name, p)
	}
}

// fetch gets a catalog aside, so that a slow worker delays no other's listing.
func (d *Directory) fetch(w *Worker, name, digest string) {
	id, ctx := fetchID{w, name}, d.registry.ctx
	if d.fetching[id] || ctx.Err() != nil {
		return
	}
	d.fetching[id] = true
	go func() { // ends with the registry's context
		_, err := d.registry.Catalog(ctx, w, name)
		if err != nil && ctx.Err() == nil && w.Available() {
			d.log.Warn("cannot list a remote service", "error", err)
		}
		if d.registry.catalogs.get(digest) == nil && w.Info().Services[name].Digest == digest {
			_ = service.Sleep(ctx, wire.Pulse/3) // asking again at once would fail alike
		}
		d.mu.Lock()
		delete(d.fetching, id)
		d.mu.Unlock()
		d.stale.Fire()
	}()
}
