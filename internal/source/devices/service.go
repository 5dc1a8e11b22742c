// Package devices makes a service of network devices: it runs commands and
// applies configuration over SSH, with the tasks and filters of NorFab's nornir.
package devices

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Service runs tasks on the devices of one site.
type Service struct {
	service.Offer
	tools schema.Toolbox

	spec      inventory.Devices
	maxResult int
	log       *slog.Logger
	platforms platformTable
	pool      *pool
	redact    func(string) string
	site      atomic.Pointer[site]   // nil until the files have been read
	stale     atomic.Pointer[string] // why the files, as they are now, are not in use

	life     context.Context
	stop     context.CancelCauseFunc
	watching sync.WaitGroup
	aborting sync.WaitGroup // the configuration sessions that calls left behind
	running  sync.RWMutex   // each call holds it for reading
}

// A site is what the host files said at one moment.
type site struct {
	hosts  []hosts.Host
	byName map[string]*inventory.Device
}

// Start reads the host files, and follows them until Close. While they have
// never been right, the service is down. It connects to nothing until a call.
func Start(name string, spec inventory.Devices, locks *Locks, maxResult int, log *slog.Logger) *Service {
	s := &Service{spec: spec, maxResult: maxResult, log: log, platforms: newPlatformTable(), pool: newPool(name, spec, locks), redact: newRedactor()}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.addTools()
	stamp := spec.Stamp()
	s.load()
	s.watching.Go(func() { s.follow(stamp) })
	return s
}

// follow loads the files again once they have changed and then been still.
func (s *Service) follow(loaded string) {
	for seen, ticks := loaded, time.Tick(250*time.Millisecond); ; {
		select {
		case <-s.life.Done():
			return
		case <-ticks:
		}
		now := s.spec.Stamp()
		if now == seen && now != loaded {
			loaded = now
			s.load()
		}
		seen = now
	}
}

func (s *Service) load() {
	devices, warnings, err := s.spec.Read()
	if err != nil && s.site.Load() != nil {
		s.stale.Store(new(err.Error()))
		s.log.Error("the hosts were not reloaded, and the old ones still serve", "error", err)
		return
	} else if err != nil {
		s.log.Warn("service failed", "error", err)
		s.Publish(&service.Catalog{State: service.Down, Kind: service.Devices, Error: err.Error()})
		return
	}
	read := &site{byName: make(map[string]*inventory.Device, len(devices))}
	for i, d := range devices {
		read.hosts, read.byName[d.Name] = append(read.hosts, d.Host), &devices[i]
	}
	for _, warning := range append(warnings, s.unusable(devices)...) {
		s.log.Warn(warning)
	}
	s.stale.Store(nil)
	if s.site.Swap(read) != nil {
		s.log.Info("reloaded the hosts", "hosts", len(devices))
	}
	s.Publish(&service.Catalog{State: service.Ready, Kind: service.Devices, Tools: s.tools.Tools(), Hosts: read.hosts})
}

// unusable says why calls would fail on some of the devices.
func (s *Service) unusable(devices []inventory.Device) (warnings []string) {
	checked := map[string]bool{"": true}
	for _, d := range devices {
		_, err := s.platforms.find(d.SSH.Platform)
		if d.Name == "hosts" && d.SSH.Platform == "" {
			err = errors.New("this is read as the name of a host: put the hosts at the top of the file, under no key")
		}
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("%v: %s: %v", d.At, d.Name, err))
		}
		if key := d.SSH.KeyFile; !checked[key] {
			checked[key] = true
			if _, err := os.Stat(key); err != nil {
				warnings = append(warnings, fmt.Sprintf("%v: %s: its private key cannot be read: %v", d.At, d.Name, err))
			}
		}
	}
	return warnings
}

// Probe reports host files that have been edited, but could not be loaded.
func (s *Service) Probe(context.Context) service.Finding {
	if fault := s.stale.Load(); fault != nil {
		return service.Finding{State: service.Degraded, Error: "its host files are wrong, so the old hosts still serve: " + *fault}
	}
	return service.Finding{State: service.Ready}
}

// Handle runs a task.
func (s *Service) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	s.running.RLock()
	defer s.running.RUnlock()
	if s.life.Err() != nil {
		return nil, service.Errorf(service.CodeUnavailable, "the service has stopped")
	} else if s.site.Load() == nil {
		return nil, service.Errorf(service.CodeUnavailable, "the service is down: %s", s.Catalog().Error)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })()
	return s.tools.Handle(ctx, req)
}

// Close ends the calls that are running, and every connection.
func (s *Service) Close() error {
	s.stop(errors.New("the service stopped"))
	s.watching.Wait()
	s.running.Lock()
	defer s.running.Unlock()
	s.aborting.Wait()
	s.pool.close()
	return nil
}

// selection returns the names of the hosts that a request is for.
func (st *site) selection(req *service.Request, needsFilter bool) ([]string, error) {
	filter, err := hosts.ParseFilter(req.Args)
	switch {
	case err != nil:
		return nil, err
	case needsFilter && filter.Empty():
		return nil, errors.New(`it needs a filter, so that no host is changed by accident: give one such as FL, or FB="*" for all`)
	case len(req.Hosts) > 0:
		return req.Hosts, nil
	}
	return filter.Select(st.hosts)
}
