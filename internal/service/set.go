package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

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
