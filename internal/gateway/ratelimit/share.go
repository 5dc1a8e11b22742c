package ratelimit

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// subject carries reports, and has their format's version.
const subject = "toolfab.guard.spent.v1"

const (
	// reportEvery is the least time between reports, so that a busy gateway batches them.
	reportEvery = 2 * time.Millisecond
	// perReport keeps a report within the smallest max_payload.
	perReport = 16
)

// A report tells the other gateways what was spent here.
type report struct {
	From string `json:"from"`
	// Joining asks the others for their totals.
	Joining bool `json:"joining,omitempty"`
	// Totals means that each count is all that its bucket lacks, and not what is newly spent.
	Totals bool       `json:"totals,omitempty"`
	Spent  []spending `json:"spent,omitempty"`
}

type spending struct {
	bucketKey
	Count int `json:"count"`
}

// Share has the meter count the calls of the broker's other gateways too, until
// stop is called. No call waits for the broker: each gateway reports afterwards.
// It must come before the first Take.
func (m *Meter) Share(conn *nats.Conn) (stop func(), err error) {
	self := rand.Text()
	// If a report is lost, the others allow that many calls more.
	send := func(totals bool, all []spending) {
		for some := range slices.Chunk(all, perReport) {
			_ = conn.Publish(subject, rawjson.Marshal(report{From: self, Totals: totals, Spent: some}))
		}
	}
	sub, err := conn.Subscribe(subject, func(msg *nats.Msg) {
		var r report
		switch {
		case json.Unmarshal(msg.Data, &r) != nil || r.From == self:
		case r.Joining:
			send(true, m.totals(time.Now()))
		default:
			m.charge(r, time.Now())
		}
	})
	if err != nil {
		return nil, err
	}
	join := func() { _ = conn.Publish(subject, rawjson.Marshal(report{From: self, Joining: true})) }
	reconnected := conn.StatusChanged(nats.CONNECTED)
	join()
	m.unreported, m.spent = map[bucketKey]int{}, make(chan struct{}, 1)
	ctx, cancel := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-m.spent:
			case <-reconnected: // each side has missed reports, or a gateway's joining
				send(false, m.takeUnreported()) // first, as the totals include these
				send(true, m.totals(time.Now()))
				join()
			case <-ctx.Done():
			}
			send(false, m.takeUnreported())
			time.Sleep(reportEvery)
		}
	})
	return func() {
		_ = sub.Unsubscribe() // it fails only if the connection has closed
		cancel()
		reporter.Wait()
		conn.RemoveStatusListener(reconnected)
	}, nil
}

func (m *Meter) takeUnreported() (all []spending) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, count := range m.unreported {
		all = append(all, spending{key, count})
	}
	clear(m.unreported)
	return all
}

func (m *Meter) totals(now time.Time) (all []spending) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, bucket := range m.buckets {
		if lacks := key.Calls - int(math.Round(bucket.TokensAt(now))); lacks > 0 {
			all = append(all, spending{key, lacks})
		}
	}
	return all
}

// charge counts another gateway's calls. A bucket may go into debt, by up to
// its size, so that calls which gateways allowed at the same moment are paid for.
func (m *Meter) charge(r report, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sweep(now)
	for _, s := range r.Spent {
		if s.Calls <= 0 || s.Per <= 0 {
			continue
		}
		bucket := m.bucket(s.bucketKey)
		has := int(math.Round(bucket.TokensAt(now)))
		if r.Totals {
			s.Count -= s.Calls - has
		}
		for owed := min(s.Count, has+s.Calls); owed > 0; owed -= s.Calls {
			bucket.ReserveN(now, min(owed, s.Calls))
		}
	}
}
