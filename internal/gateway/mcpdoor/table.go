package mcpdoor

import (
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// A sessionTable holds the HTTP sessions. Clients often leave without ending
// theirs, so an idle one expires, or makes room when the table is full.
type sessionTable struct {
	max  int
	idle time.Duration

	mu   sync.Mutex
	byID map[string]*lease
}

type lease struct {
	*session
	open     int // HTTP requests
	lastUsed time.Time
	expiry   *time.Timer
}

func (t *sessionTable) add(s *session) error {
	t.mu.Lock()
	var oldest *lease
	if len(t.byID) >= t.max {
		for _, l := range t.byID {
			if l.open == 0 && (oldest == nil || l.lastUsed.Before(oldest.lastUsed)) {
				oldest = l
			}
		}
		if oldest == nil {
			t.mu.Unlock()
			return service.Errorf(service.CodeUnavailable, "the gateway already has %d busy sessions (limits.sessions): try again later", t.max)
		}
		t.drop(oldest)
		defer oldest.close()
	}
	l := &lease{session: s, lastUsed: time.Now()}
	l.expiry = time.AfterFunc(t.idle, func() { t.expire(l) })
	t.byID[s.id] = l
	t.mu.Unlock()
	return nil
}

func (t *sessionTable) drop(l *lease) {
	l.expiry.Stop()
	delete(t.byID, l.id)
}

func (t *sessionTable) expire(l *lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch left := t.idle - time.Since(l.lastUsed); {
	case t.byID[l.id] != l:
	case l.open > 0:
		l.expiry.Reset(t.idle)
	case left > 0:
		l.expiry.Reset(left)
	default:
		t.drop(l)
		l.end()
	}
}

// enter finds a session, for its own user and scope only. Leave must follow.
func (t *sessionTable) enter(id string, scope publish.Scope, user string) *lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.byID[id]
	if l == nil || l.scope != scope || l.user != user {
		return nil
	}
	l.open++
	return l
}

func (t *sessionTable) leave(l *lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l.open--
	l.lastUsed = time.Now()
}

func (t *sessionTable) remove(l *lease) {
	t.mu.Lock()
	t.drop(l)
	t.mu.Unlock()
	l.close()
}

func (t *sessionTable) close() {
	t.mu.Lock()
	leases := t.byID
	t.byID = map[string]*lease{}
	t.mu.Unlock()
	for _, l := range leases {
		t.remove(l)
	}
}
