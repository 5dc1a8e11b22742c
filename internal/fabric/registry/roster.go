package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/wire"
)

const (
	// maxInstances bounds the runs of one worker that are remembered at once.
	maxInstances = 4
	// maxOutage is how long workers stay listed while the broker is away.
	maxOutage = wire.Silence + wire.Pulse
)

// A Worker is one run of a worker, as others see it.
type Worker struct {
	Name, Instance string

	subject string
	link    *wire.Link
	info    atomic.Pointer[Info]
	calls   atomic.Int64
	// doubted means that a message did not reach it, or a newer run appeared,
	// and that no heartbeat has come since.
	doubted atomic.Bool
	gone    atomic.Bool

	// The registry's loop owns these.
	heard  time.Time
	offers map[string]wire.Announcement
	// mismatch says why it is not listed, if it speaks another protocol.
	mismatch *string
}

// Info is what a worker last said about itself. It never changes.
type Info struct {
	Version  string
	Started  time.Time
	MaxCalls int
	Draining bool
	Services map[string]wire.Announcement

	maxRequest, maxDepth int
	confirms             bool
}

// Info returns what the worker last said about itself.
func (w *Worker) Info() *Info { return w.info.Load() }

// Calls counts this registry's calls that the worker has now.
func (w *Worker) Calls() int64 { return w.calls.Load() }

// Available reports whether a new call is likely to be taken.
func (w *Worker) Available() bool { return !w.doubted.Load() && !w.gone.Load() && !w.Info().Draining }

// Workers lists the live workers by name. Of two runs with one name, it has
// the one that is more likely alive.
func (r *Registry) Workers() []*Worker {
	var workers []*Worker
	for _, w := range *r.roster.Load() {
		if last := len(workers) - 1; last < 0 || workers[last].Name != w.Name {
			workers = append(workers, w)
		} else if w.Available() {
			workers[last] = w
		}
	}
	return workers
}

// Instance returns one run of a worker, or nil if it is not known to live.
func (r *Registry) Instance(name, instance string) *Worker {
	for _, w := range *r.roster.Load() {
		if w.Instance == instance && w.Name == name {
			return w
		}
	}
	return nil
}

// markSeen records that a worker has sent something. It returns nil for a
// malformed name or instance.
func (r *Registry) markSeen(subject, instance string) *Worker {
	name := wire.Speaker(subject)
	if name == "" || instance == "" || len(instance) > 64 || wire.Token(instance) != instance {
		return nil
	}
	runs := r.known[name]
	i := slices.IndexFunc(runs, func(w *Worker) bool { return w.Instance == instance })
	if i < 0 {
		for _, earlier := range runs {
			earlier.doubted.Store(true)
		}
		if len(runs) == maxInstances {
			r.drop(runs[0])
		}
		i = len(r.known[name])
		r.known[name] = append(r.known[name], &Worker{
			Name: name, Instance: instance, subject: wire.To(name, wire.Call, instance),
			link: wire.NewLink(), offers: map[string]wire.Announcement{},
		})
	}
	w := r.known[name][i]
	w.heard = time.Now()
	return w
}

func (r *Registry) receiveOffer(m *nats.Msg) {
	var offer wire.Announcement
	if name := wire.Name(m.Subject, 4); name != "" && json.Unmarshal(m.Data, &offer) == nil {
		if w := r.markSeen(m.Subject, offer.Instance); w != nil {
			w.offers[name] = offer
		}
	}
}

func (r *Registry) receiveBeat(m *nats.Msg) {
	var beat wire.Heartbeat
	// Another protocol may have other shapes, which the decoder passes over.
	if err := json.Unmarshal(m.Data, &beat); beat.Protocol > wire.Version {
		r.refuse(m.Subject, beat)
		return
	} else if err != nil || beat.Protocol != wire.Version {
		return
	}
	w := r.markSeen(m.Subject, beat.Instance)
	if w == nil {
		return
	} else if beat.Gone {
		r.drop(w)
		return
	}
	// A service counts only if it was also announced on its own subject.
	services := map[string]wire.Announcement{}
	for _, name := range beat.Services {
		if offer, ok := w.offers[name]; ok {
			services[name] = offer
		}
	}
	w.offers = maps.Clone(services)
	old, doubted := w.Info(), w.doubted.Swap(false)
	if old == nil || doubted || old.Draining != beat.Draining || !maps.Equal(old.Services, services) {
		w.info.Store(&Info{beat.Version, beat.Started, max(beat.MaxCalls, 1), beat.Draining, services, beat.MaxRequest, beat.MaxDepth, beat.Confirms})
		r.publish()
	}
}

// refuse leaves a worker of a later release unlisted, and says so once.
func (r *Registry) refuse(subject string, beat wire.Heartbeat) {
	w := r.markSeen(subject, beat.Instance)
	if w == nil || w.mismatch != nil {
		return
	}
	w.mismatch = new(fmt.Sprintf("worker %q speaks protocol %d, and this release speaks %d: upgrade toolfab", w.Name, beat.Protocol, wire.Version))
	r.publish()
	if r.opts.Log != nil {
		r.opts.Log.Warn(*w.mismatch)
	}
}

func (r *Registry) expire(now time.Time) {
	steady, away := r.Steady(), !r.conn.IsConnected()
	for _, runs := range r.known {
		for _, w := range runs {
			silence := now.Sub(w.heard)
			if (silence > wire.Silence && steady > 2*wire.Pulse) || (silence > maxOutage && away) {
				if !away && r.opts.Log != nil && w.Info() != nil {
					r.opts.Log.Warn("a worker has gone silent, and gets no calls until it is heard again", "worker", w.Name, "services", slices.Sorted(maps.Keys(w.Info().Services)))
				}
				r.drop(w)
			}
		}
	}
}

func (r *Registry) drop(w *Worker) {
	w.gone.Store(true)
	r.known[w.Name] = slices.DeleteFunc(slices.Clone(r.known[w.Name]), func(other *Worker) bool { return other == w })
	if len(r.known[w.Name]) == 0 {
		delete(r.known, w.Name)
	}
	r.publish()
}

func (r *Registry) publish() {
	var roster []*Worker
	var mismatch *string
	for _, runs := range r.known {
		for _, w := range runs {
			mismatch = cmp.Or(mismatch, w.mismatch)
			if w.Info() != nil {
				roster = append(roster, w)
			}
		}
	}
	slices.SortStableFunc(roster, func(a, b *Worker) int { return cmp.Compare(a.Name, b.Name) })
	r.roster.Store(&roster)
	r.mismatch.Store(mismatch)
	r.catalogs.prune(roster)
	r.changed.Fire()
}

// A Place is one run of one worker.
type Place struct {
	Worker   string `json:"worker"`
	Instance string `json:"instance"`
}
