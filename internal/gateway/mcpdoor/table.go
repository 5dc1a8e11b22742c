package mcpdoor

import (
	"container/list"
	"crypto/subtle"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// A sessionTable holds the HTTP sessions that this gateway has in memory.
// Clients often leave without ending theirs, so an idle one expires, or makes
// room when the table is full.
type sessionTable struct {
	max  int
	idle time.Duration
	// used is told, with no lock held, that a session is in use.
	used func(*session)
	hits *limit.Hits // may be nil

	mu      sync.Mutex
	byKey   map[string]*lease
	busy    map[string]int        // by user, the sessions with a request open
	allBusy int                   // their sum
	resting map[string]*list.List // by user, the other leases, the least recently used first
}

// UseHits has the door report when limits.sessions is hit. It must come before the first request.
func (d *Door) UseHits(hits *limit.Hits) { d.sessions.hits = hits }

type lease struct {
	*session
	open     int           // HTTP requests
	place    *list.Element // in resting, while none is open
	lastUsed time.Time
	expiry   *time.Timer
}

// add enters a new session, or the one with its key that came first. Leave must follow.
func (t *sessionTable) add(s *session) (*lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[s.key]; l != nil {
		return l, t.occupy(l)
	}
	l := &lease{session: s}
	if err := t.occupy(l); err != nil {
		return nil, err
	}
	if len(t.byKey) >= t.max {
		t.hits.Hit("limits.sessions", "user", l.user)
		t.evict()
	}
	l.expiry = time.AfterFunc(t.idle/renewals, func() { t.expire(l) })
	t.byKey[s.key] = l
	return l, nil
}

// occupy counts a request. No user may keep the whole table busy.
func (t *sessionTable) occupy(l *lease) error {
	if l.open == 0 {
		if !limit.Fair(int64(t.max), int64(t.allBusy), int64(t.busy[l.user]), 1) {
			t.hits.Hit("limits.sessions", "user", l.user)
			return service.Errorf(service.CodeUnavailable, "the gateway has %d busy sessions, %d of them yours, and room for %d (limits.sessions): try again later", t.allBusy, t.busy[l.user], t.max)
		}
		t.wake(l)
		t.busy[l.user]++
		t.allBusy++
	}
	l.open++
	return nil
}

// wake takes a lease off its user's resting list.
func (t *sessionTable) wake(l *lease) {
	if l.place == nil {
		return
	}
	own := t.resting[l.user]
	if own.Remove(l.place); own.Len() == 0 {
		delete(t.resting, l.user)
	}
	l.place = nil
}

// evict drops the oldest idle session of the user who has the most.
func (t *sessionTable) evict() {
	var longest *list.List
	for _, own := range t.resting {
		if longest == nil || own.Len() > longest.Len() {
			longest = own
		}
	}
	t.drop(longest.Front().Value.(*lease)) // occupy has made sure that not all are busy
}

func (t *sessionTable) drop(l *lease) {
	if t.byKey[l.key] == l {
		l.expiry.Stop()
		t.wake(l)
		delete(t.byKey, l.key)
	}
	l.stop()
}

func (t *sessionTable) expire(l *lease) {
	t.mu.Lock()
	busy := l.open > 0
	switch left := t.idle - time.Since(l.lastUsed); {
	case t.byKey[l.key] != l:
	case busy:
		l.expiry.Reset(t.idle / renewals)
	case left > 0:
		l.expiry.Reset(min(left, t.idle/renewals))
	default:
		t.drop(l)
	}
	t.mu.Unlock()
	if busy {
		t.used(l.session)
	}
}

// enter finds a session, for its own user and scope only, or returns nil. Leave must follow.
func (t *sessionTable) enter(id string, scope publish.Scope, user string) (*lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byKey[keyOf(id)]
	if l == nil || subtle.ConstantTimeCompare([]byte(l.id), []byte(id)) != 1 || l.scope != scope || l.user != user {
		return nil, nil
	}
	return l, t.occupy(l)
}

func (t *sessionTable) leave(l *lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.lastUsed = time.Now()
	if l.open--; l.open > 0 {
		return
	}
	t.allBusy--
	if t.busy[l.user]--; t.busy[l.user] == 0 {
		delete(t.busy, l.user)
	}
	if t.byKey[l.key] == l {
		if t.resting[l.user] == nil {
			t.resting[l.user] = list.New()
		}
		l.place = t.resting[l.user].PushBack(l)
	}
}

// find returns a session without counting that as a use, or nil.
func (t *sessionTable) find(key string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[key]; l != nil {
		return l.session
	}
	return nil
}

// remove stops a session here, without waiting for its work.
func (t *sessionTable) remove(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.byKey[s.key]; l != nil && l.session == s {
		t.drop(l)
	}
}

// removeAll is remove for each of a user's sessions.
func (t *sessionTable) removeAll(user string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.byKey {
		if l.user == user {
			t.drop(l)
		}
	}
}

func (t *sessionTable) close() {
	t.mu.Lock()
	var all []*session
	for _, l := range t.byKey {
		t.drop(l)
		all = append(all, l.session)
	}
	t.mu.Unlock()
	for _, s := range all {
		s.close()
	}
}
