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
			return nil, Errorf(CodeUnavailable, "service %q is not running on any worker", req.Service)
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

// Overlay is the [Directory] that prefers near's services to far's, unless
// near's is down and far's is ready.
func Overlay(near, far Directory) Directory { return overlay{near, far} }

type overlay struct{ near, far Directory }

func (o overlay) Get(name string) Service {
	near := o.near.Get(name)
	if near != nil && near.Catalog().State != Down {
		return near
	}
	if far := o.far.Get(name); far != nil && (near == nil || far.Catalog().State == Ready) {
		return far
	}
	return near
}

func (o overlay) Names() []string {
	names := append(o.near.Names(), o.far.Names()...)
	slices.Sort(names)
	return slices.Compact(names)
}

func (o overlay) Watch(changed func()) (stop func()) {
	stopNear, stopFar := o.near.Watch(changed), o.far.Watch(changed)
	return func() {
		stopNear()
		stopFar()
	}
}
