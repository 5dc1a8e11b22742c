// Package service defines the one abstraction of Toolfab. A service is a named
// set of tools, prompts and resources; every other package makes a service,
// wraps one or shows one. Requests are modelled on MCP revision 2026-07-28.
package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A Service says what it offers, says when that changes, and answers requests.
// Its methods are safe for concurrent use. One that holds a process or a
// connection also implements [io.Closer], for whoever made it to call.
type Service interface {
	// Catalog returns the current offer at once. It is never nil.
	Catalog() *Catalog
	// Watch calls changed, which must not block, after each new catalog.
	Watch(changed func()) (stop func())
	// Handle is a [Handler].
	Handle(ctx context.Context, req *Request) (*Reply, error)
}

// A Handler answers one request; the context carries its deadline and its
// cancellation. A tool's own failure is a Reply (see [Failure]). An error is a
// protocol failure: an [*Error] keeps its code, and any other is internal.
//
// A handler does not modify the request or a reply that it did not make. It
// passes on a copy instead.
type Handler func(ctx context.Context, req *Request) (*Reply, error)

// A Middleware wraps a handler.
type Middleware func(next Handler) Handler

// Chain wraps a handler so that a request meets the first middleware first.
func Chain(h Handler, middleware ...Middleware) Handler {
	for _, wrap := range slices.Backward(middleware) {
		h = wrap(h)
	}
	return h
}

// An Offer holds a catalog and its watchers. A type that embeds one needs only
// Handle to be a [Service]. The zero value offers nothing, and is starting.
type Offer struct {
	Signal
	// Account goes into each catalog. Set it before the first is published.
	Account *Account
	catalog atomic.Pointer[Catalog]
}

// Catalog returns the catalog that was published last.
func (o *Offer) Catalog() *Catalog {
	if o.catalog.Load() == nil {
		o.catalog.CompareAndSwap(nil, &Catalog{State: Starting})
	}
	return o.catalog.Load()
}

// Publish replaces the catalog, which must not change afterwards.
func (o *Offer) Publish(c *Catalog) {
	if o.Account != nil {
		c.Account = o.Account
	}
	o.catalog.Store(c)
	o.Fire()
}

// A Signal tells watchers that something changed. The zero value is ready.
type Signal struct {
	mu       sync.Mutex
	watchers map[*func()]struct{}
}

// Watch calls changed, which must not block, on each Fire until stop is called.
func (s *Signal) Watch(changed func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers == nil {
		s.watchers = map[*func()]struct{}{}
	}
	s.watchers[&changed] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, &changed)
	}
}

// Fire calls every watcher.
func (s *Signal) Fire() {
	s.mu.Lock()
	watchers := make([]func(), 0, len(s.watchers))
	for w := range s.watchers {
		watchers = append(watchers, *w)
	}
	s.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

// Changes turns a Watch method into a channel that merges unread changes.
func Changes(watch func(changed func()) (stop func())) (changes <-chan struct{}, stop func()) {
	ch := make(chan struct{}, 1)
	return ch, watch(func() {
		select {
		case ch <- struct{}{}:
		default:
		}
	})
}

// Until waits for a condition, testing it again at each change that watch reports.
func Until(ctx context.Context, watch func(changed func()) (stop func()), holds func() bool) error {
	changes, stop := Changes(watch)
	defer stop()
	for !holds() {
		select {
		case <-changes:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Started waits until a service has had its first try at starting.
func Started(ctx context.Context, s Service) error {
	return Until(ctx, s.Watch, func() bool { return s.Catalog().State != Starting })
}

// A Directory is a changing collection of services by name.
type Directory interface {
	// Get returns the named service, or nil.
	Get(name string) Service
	// Names lists the services in sorted order.
	Names() []string
	// Watch calls changed, which must not block, when a service comes or
	// goes, or publishes a catalog.
	Watch(changed func()) (stop func())
}

// Route is the handler that passes each request to the service that it names.
func Route(d Directory) Handler {
	return func(ctx context.Context, req *Request) (*Reply, error) {
		s := d.Get(req.Service)
		if s == nil {
			return nil, NotRunning(req.Service)
		}
		return s.Handle(ctx, req)
	}
}

// A Set is a [Directory] that its owner fills. The zero value is empty.
type Set struct {
	Signal
	services atomic.Pointer[map[string]Service] // replaced whole, so reads take no lock

	mu    sync.Mutex
	stops map[string]func()
}

// Get returns the named service, or nil.
func (s *Set) Get(name string) Service { return s.snapshot()[name] }

// Names lists the services in sorted order.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.snapshot())) }

func (s *Set) snapshot() map[string]Service {
	if services := s.services.Load(); services != nil {
		return *services
	}
	return nil
}

// Put adds or replaces a service, or removes it if svc is nil. It closes nothing.
func (s *Set) Put(name string, svc Service) {
	s.mu.Lock()
	services := map[string]Service{}
	maps.Copy(services, s.snapshot())
	if stop := s.stops[name]; stop != nil {
		stop()
	}
	delete(services, name)
	delete(s.stops, name)
	if svc != nil {
		if s.stops == nil {
			s.stops = map[string]func(){}
		}
		services[name], s.stops[name] = svc, svc.Watch(s.Fire)
	}
	s.services.Store(&services)
	s.mu.Unlock()
	s.Fire()
}
