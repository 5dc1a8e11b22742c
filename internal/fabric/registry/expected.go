package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// A worker is expected if broker.workers declares it, or if it has held devices.
// Its last catalog is stored, so that its hosts and enum values outlast it.

// recallTime bounds a wait for what is known of a site.
const recallTime = 2 * time.Second

type siteID struct{ worker, service string }

// expectation is what a registry knows of the expected workers. It never changes.
type expectation struct {
	declared map[string][]string // the services of each
	stored   map[siteID]*storedSite
}

// remembers leaves out a worker that has been taken off broker.workers.
func (e *expectation) remembers(id siteID) bool {
	s := e.stored[id]
	return s != nil && (!s.Declared || e.declares(id))
}

func (e *expectation) declares(id siteID) bool {
	return slices.Contains(e.declared[id.worker], id.service)
}

func (e *expectation) sites() (ids []siteID) {
	for worker, services := range e.declared {
		for _, svc := range services {
			ids = append(ids, siteID{worker, svc})
		}
	}
	for id := range e.stored {
		if e.remembers(id) && !e.declares(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Recall waits until the registry has tried to learn which workers are expected.
func (r *Registry) Recall(ctx context.Context) {
	r.startRecall()
	select {
	case <-r.recalled:
	case <-ctx.Done():
	case <-r.ctx.Done():
	}
}

// An Absence is an expected worker that is not on the broker.
type Absence struct {
	Name     string
	Services []string
}

// Absent lists the expected workers that are away, by name.
func (r *Registry) Absent() (absent []Absence) {
	e := r.expected.Load()
	services := map[string][]string{}
	for name := range e.declared {
		services[name] = []string{}
	}
	for _, id := range e.sites() {
		services[id.worker] = append(services[id.worker], id.service)
	}
	for _, w := range r.Workers() {
		delete(services, w.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		slices.Sort(services[name])
		absent = append(absent, Absence{name, services[name]})
	}
	return absent
}

// Expects reports whether a service should have a worker of the name.
func (r *Registry) Expects(worker, svc string) bool {
	e, id := r.expected.Load(), siteID{worker, svc}
	return e.declares(id) || e.remembers(id)
}

// WithExpected adds to the live sites of a service those that are away. It marks
// as away a live one that is not ready, which then has its last known catalog.
func (r *Registry) WithExpected(svc string, live Sites) Sites {
	e, sites := r.expected.Load(), slices.Clone(live)
	for _, id := range e.sites() {
		if id.service != svc || slices.ContainsFunc(sites, func(s Site) bool { return s.Name == id.worker }) {
			continue
		}
		if w := r.worker(id.worker); w == nil || w.Info().Draining || w.offersNow(svc) {
			sites = append(sites, Site{Name: id.worker, Away: fmt.Sprintf("worker %s is away", id.worker)})
		}
	}
	for i := range sites {
		s := &sites[i]
		switch {
		case s.Away != "":
		case s.Catalog == nil:
			s.Away = fmt.Sprintf("worker %s has not said what it offers", s.Name)
		case s.Catalog.State != service.Ready:
			s.Away = fmt.Sprintf("%s is %s on worker %s", svc, s.Catalog.State, s.Name)
		}
		if id := (siteID{s.Name, svc}); s.Away != "" && e.remembers(id) {
			s.Catalog = e.stored[id].Catalog
		}
	}
	slices.SortFunc(sites, func(a, b Site) int { return cmp.Compare(a.Name, b.Name) })
	return sites
}

func (w *Worker) offersNow(svc string) bool {
	_, offers := w.Info().Services[svc]
	return offers
}

func (r *Registry) worker(name string) *Worker {
	workers := r.Workers()
	if i := slices.IndexFunc(workers, func(w *Worker) bool { return w.Name == name }); i >= 0 {
		return workers[i]
	}
	return nil
}

// Retire forgets the hosts of a worker that is gone for good.
func (r *Registry) Retire(ctx context.Context, name string) error {
	if err := r.Settled(ctx); err != nil {
		return err
	}
	r.Recall(ctx)
	e := r.expected.Load()
	var known []string
	for _, absent := range r.Absent() {
		known = append(known, absent.Name)
	}
	switch _, declared := e.declared[name]; {
	case r.worker(name) != nil:
		return fmt.Errorf("worker %q is running: stop it first", name)
	case declared:
		return fmt.Errorf("broker.workers declares %q: remove it there and restart the hub, which retires it", name)
	case !slices.Contains(known, name):
		return service.Unknown("worker", name, known)
	}
	for id := range e.stored {
		if id.worker == name {
			if err := r.erase(ctx, id); err != nil {
				return err
			}
		}
	}
	return nil
}

// followExpected keeps the expectation up to date, and the store too if this
// registry writes it.
func (r *Registry) followExpected() {
	news, stop := service.Changes(r.expectedNews.Watch)
	defer stop()
	var changes <-chan struct{}
	if r.opts.Provider != nil {
		changes, stop = service.Changes(r.Watch)
		defer stop()
	}
	if sub, err := r.conn.Subscribe(wire.ExpectedNews, func(*nats.Msg) { r.expectedNews.Fire() }); err == nil {
		defer sub.Unsubscribe() //nolint:errcheck // fails only when the connection is closed
	}
	err := r.readExpected()
	close(r.recalled)
	for backoff := (service.Backoff{First: wire.Pulse, Longest: time.Minute}); ; {
		var retry <-chan time.Time
		if err == nil && r.opts.Provider != nil {
			err = r.storeLive()
		}
		if err != nil {
			retry = time.After(backoff.Next())
		}
		select {
		case <-changes:
		case <-news:
			err = r.readExpected()
		case <-retry:
			if err = r.readExpected(); err != nil && r.opts.Log != nil && r.conn.IsConnected() {
				r.opts.Log.Warn("cannot read which workers are expected, so one that is away may go unnamed", "error", err)
			}
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Registry) readExpected() error {
	ctx, cancel := context.WithTimeout(r.ctx, recallTime)
	defer cancel()
	next := &expectation{stored: r.expected.Load().stored}
	// Only an embedded broker that declares some answers.
	m, err := r.conn.RequestWithContext(ctx, wire.Expected, nil)
	if err == nil {
		err = json.Unmarshal(m.Data, &next.declared)
	}
	if err != nil && !errors.Is(err, nats.ErrNoResponders) {
		return err
	}
	stored, err := r.readSites(ctx, next.stored)
	if err == nil {
		next.stored = stored
	}
	r.expect(next)
	return err
}

func (r *Registry) expect(next *expectation) {
	old := r.expected.Swap(next)
	if !maps.Equal(old.stored, next.stored) || !maps.EqualFunc(old.declared, next.declared, slices.Equal) {
		r.changed.Fire()
	}
}

// storeLive stores the catalogs of the expected workers, and erases those that
// no longer count.
func (r *Registry) storeLive() (err error) {
	for _, w := range r.Workers() {
		for svc := range w.Info().Services {
			err = errors.Join(err, r.storeOffer(w, svc))
		}
	}
	e := r.expected.Load()
	for id := range e.stored {
		if r.obsolete(e, id) {
			ctx, cancel := context.WithTimeout(r.ctx, recallTime)
			if failure := r.erase(ctx, id); failure != nil {
				err = failure
			} else {
				r.remember(id, nil)
			}
			cancel()
		}
	}
	return err
}

func (r *Registry) storeOffer(w *Worker, svc string) error {
	e, id, offer := r.expected.Load(), siteID{w.Name, svc}, w.Info().Services[svc]
	old, declared := e.stored[id], e.declares(id)
	if offer.State != service.Ready || !w.Available() || !declared && !offer.Devices || old != nil && old.Digest == offer.Digest && old.Declared == declared && old.object != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, wire.Silence)
	defer cancel()
	catalog, err := r.Catalog(ctx, w, svc)
	if err != nil || catalog.State != service.Ready {
		return nil // its next announcement brings another try
	}
	site := storedSite{Version: siteVersion, Worker: w.Name, Service: svc, Declared: declared, Digest: offer.Digest, Catalog: catalog}
	if old == nil || old.Digest != site.Digest {
		r.remember(id, new(site)) // even if the store fails
	}
	if site.object, err = r.write(ctx, site); err == nil {
		r.remember(id, &site)
	}
	return err
}

// remember changes one site, or removes it. Only followExpected calls it.
func (r *Registry) remember(id siteID, site *storedSite) {
	next := *r.expected.Load()
	stored := map[siteID]*storedSite{}
	maps.Copy(stored, next.stored)
	if stored[id] = site; site == nil {
		delete(stored, id)
	}
	next.stored = stored
	r.expect(&next)
}

// obsolete reports whether a stored site has dropped its service, has been taken
// off broker.workers, or has handed all of its hosts to other workers.
func (r *Registry) obsolete(e *expectation, id siteID) bool {
	if w := r.worker(id.worker); w != nil {
		offer, offers := w.Info().Services[id.service]
		return w.Available() && (!offers || offer.State == service.Ready && !offer.Devices && !e.declares(id))
	}
	if e.stored[id].Declared || e.declares(id) {
		return !e.declares(id) && r.Steady() > wire.Silence // a broker that has just started may not have answered yet
	}
	held := map[string]bool{}
	for _, w := range r.Hosts(id.service) {
		if other := e.stored[siteID{w.Name, id.service}]; other != nil && w.Available() {
			for _, h := range other.Catalog.Hosts {
				held[h.Name+" "+h.Address] = true
			}
		}
	}
	return !slices.ContainsFunc(e.stored[id].Catalog.Hosts, func(h hosts.Host) bool { return !held[h.Name+" "+h.Address] })
}
