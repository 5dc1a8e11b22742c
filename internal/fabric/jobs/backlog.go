package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/limit"
)

const (
	// deferFor is how long a deferred job waits if its dispatcher dies or forgets it.
	deferFor = 30 * time.Second
	// maxDeferred bounds the deferred jobs of one service that are remembered.
	maxDeferred = 1 << 16
)

// A backlog shares a dispatcher's runners among services. A job whose service
// has its share is deferred: it goes back to the broker, so that the queue moves
// on to other services' jobs, and is recalled when there is room. The
// dispatcher's mutex guards it.
type backlog struct {
	size, used int64
	running    map[string]int64      // by service
	deferred   map[string][]deferral // by service
}

type deferral struct {
	sequence uint64
	ack      string // the subject that answers its delivery
	until    time.Time
}

func newBacklog(size int64) *backlog {
	return &backlog{size: size, running: map[string]int64{}, deferred: map[string][]deferral{}}
}

// admit counts a job as running, or else defers it and reports false.
func (b *backlog) admit(s *spec, m jetstream.Msg) bool {
	place, err := m.Metadata()
	left := time.Until(s.Deadline)
	// One that has begun must be collected, and one that is late ends at once.
	if err == nil && s.Begun == nil && left > 0 {
		waiting := b.deferred[s.Service]
		if len(waiting) > 0 && place.NumDelivered == 1 || !limit.Fair(b.size, b.used, b.running[s.Service], 1) {
			delay := min(left, deferFor)
			_ = m.NakWithDelay(delay) // else it comes back sooner
			if len(waiting) < maxDeferred {
				b.deferred[s.Service] = append(waiting, deferral{place.Sequence.Stream, m.Reply(), time.Now().Add(delay)})
			}
			return false
		}
	}
	b.running[s.Service]++
	b.used++
	return true
}

func (b *backlog) release(service string) {
	b.used--
	if b.running[service]--; b.running[service] == 0 {
		delete(b.running, service)
	}
}

// recall returns the subjects at which to ask again for the oldest jobs that
// now have room, or for all.
func (b *backlog) recall(all bool) (acks []string) {
	for service, waiting := range b.deferred {
		now := time.Now()
		waiting = slices.DeleteFunc(waiting, func(d deferral) bool { return now.After(d.until) }) // the broker has sent it again
		slices.SortFunc(waiting, func(a, b deferral) int { return cmp.Compare(a.sequence, b.sequence) })
		for held := b.running[service]; len(waiting) > 0 && (all || limit.Fair(b.size, b.used+int64(len(acks)), held, 1)); held++ {
			acks, waiting = append(acks, waiting[0].ack), waiting[1:]
		}
		if b.deferred[service] = waiting; len(waiting) == 0 {
			delete(b.deferred, service)
		}
	}
	return acks
}
