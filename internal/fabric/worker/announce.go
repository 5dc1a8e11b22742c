package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// maxError bounds the last error of a service that every pulse repeats.
const maxError = 2000

// announced is all of an error or none, as a gateway could not redact a part.
func announced(err string) string {
	if len(err) > maxError {
		return "its error is too long to repeat here: see the worker's log"
	}
	return err
}

// An offer is what was last announced of a service.
type offer struct {
	catalog *service.Catalog
	message wire.Announcement
	denied  bool
}

func (w *Worker) startAnnouncing(ctx context.Context) error {
	changes, stop := service.Changes(w.changed.Watch)
	stopWatching := w.services.Watch(w.changed.Fire)
	reconnects := w.conn.StatusChanged(nats.CONNECTED)
	unwatch := func() {
		stop()
		stopWatching()
		w.conn.RemoveStatusListener(reconnects)
	}
	offers, err := w.updateOffers(ctx, nil)
	if err != nil {
		unwatch()
		return err
	}
	w.announce(offers)
	done := make(chan struct{})
	w.stopLoop = func() { <-done }
	go func() {
		defer close(done)
		defer unwatch()
		w.pulse(offers, changes, reconnects)
	}()
	return wire.Flush(ctx, w.conn)
}

func (w *Worker) pulse(offers map[string]offer, changes <-chan struct{}, reconnects <-chan nats.Status) {
	ticker := time.NewTicker(wire.Pulse)
	defer ticker.Stop()
	for {
		select {
		case <-changes:
		case <-reconnects:
		case now := <-ticker.C:
			w.tick()
			w.sweep(now)
		case <-w.ctx.Done():
			return
		}
		if !w.conn.IsConnected() {
			continue // the client would queue stale announcements
		}
		var err error
		if offers, err = w.updateOffers(w.ctx, offers); err != nil {
			w.log.Error("a service is not on the broker", "error", err)
		}
		w.announce(offers)
	}
}

// updateOffers brings the offers up to date, and reports each new fault once.
func (w *Worker) updateOffers(ctx context.Context, before map[string]offer) (map[string]offer, error) {
	offers := map[string]offer{}
	var faults error
	for _, name := range w.services.Names() {
		svc := w.services.Get(name)
		if svc == nil {
			continue
		}
		o, known := before[name]
		if catalog := svc.Catalog(); catalog != o.catalog {
			encoded, _ := encodeCatalog(catalog)
			o.catalog, o.message = catalog, wire.Announcement{
				Instance: w.beat.Instance, Digest: wire.Digest(encoded), Timeout: w.timeoutOf(svc),
				State: catalog.State, Error: announced(catalog.Error), Devices: len(catalog.Hosts) > 0,
			}
		}
		if w.confined && !known {
			// This only finds out early: the broker enforces the credential either way.
			o.denied, _ = wire.Denied(ctx, w.conn, w.offerSubject(name), rawjson.Marshal(o.message))
			if o.denied {
				faults = errors.Join(faults, fmt.Errorf("the broker credential of %s may not host the service %q: add it to that credential's services in broker.workers", w.name, name))
			}
		}
		offers[name] = o
	}
	return offers, faults
}

func (w *Worker) timeoutOf(svc service.Service) time.Duration {
	if timed, ok := svc.(interface{ Timeout() time.Duration }); ok {
		return timed.Timeout()
	}
	return w.inv.Limits.CallTime
}

func (w *Worker) offerSubject(name string) string {
	return wire.From(w.name, wire.Offer, wire.Token(name))
}

func (w *Worker) announce(offers map[string]offer) {
	beat := w.beat
	beat.Draining = w.isDraining()
	for name, o := range offers {
		if !o.denied {
			beat.Services = append(beat.Services, name)
			_ = w.conn.Publish(w.offerSubject(name), rawjson.Marshal(o.message)) // the next pulse repeats it
		}
	}
	w.publish(beat)
}

func (w *Worker) publish(beat wire.Heartbeat) {
	_ = w.conn.Publish(wire.From(w.name, wire.Beat), rawjson.Marshal(beat)) // callers time out a worker that they do not hear
}

// encodeCatalog reports a service as down if its catalog is not valid JSON.
func encodeCatalog(c *service.Catalog) (json.RawMessage, error) {
	encoded, err := wire.Verbatim(c)
	if err != nil {
		return wire.Verbatim(&service.Catalog{State: service.Down, Kind: c.Kind, Error: err.Error()})
	}
	return encoded, nil
}

// describe answers [wire.GetCatalog].
func (w *Worker) describe(_ context.Context, req *service.Request) (*service.Reply, error) {
	svc := w.services.Get(req.Service)
	if svc == nil {
		return nil, service.Errorf(service.CodeUnavailable, "worker %s no longer hosts %s", w.name, req.Service)
	}
	encoded, err := encodeCatalog(svc.Catalog())
	return &service.Reply{Result: rawjson.Object{{Name: "catalog", Value: encoded}}}, err
}
