package devices

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
)

// A pool lends each device's session to one caller at a time, and bounds the
// number of connections. It is safe for concurrent use.
type pool struct {
	service string
	locks   *Locks
	dialer  dialer
	timeout time.Duration
	idleFor time.Duration
	// room has a token for each device that is in use. The idle sessions fill what is left.
	room chan struct{}

	mu     sync.Mutex
	idle   map[string]*idleSession
	closed bool
}

type idleSession struct {
	*session
	since time.Time
	timer *time.Timer
}

func newPool(name string, spec inventory.Devices, locks *Locks) *pool {
	return &pool{
		service: name, locks: locks,
		dialer:  dialer{knownHosts: spec.KnownHosts, keys: map[string]unlockedKey{}},
		timeout: spec.PromptTimeout, idleFor: spec.Idle, room: make(chan struct{}, spec.MaxConnections),
		idle: map[string]*idleSession{},
	}
}

// use calls work once, with a session that has just answered, unless there is none to be had.
func (p *pool) use(ctx context.Context, t *target, work func(*session) error) error {
	device := lockKey{p.service, t.Name}
	if err := p.locks.lock(ctx, device); err != nil {
		return fmt.Errorf("another call had the device, so nothing was sent: %w", err)
	}
	defer p.locks.unlock(device)
	select {
	case p.room <- struct{}{}:
		defer func() { <-p.room }()
	case <-ctx.Done():
		return fmt.Errorf("no connection came free (devices.max_connections), so nothing was sent: %w", context.Cause(ctx))
	}
	s := p.take(t.Name)
	if s != nil && (s.to != t.SSH || s.probe(ctx) != nil) {
		s.close()
		s = nil
	}
	if s == nil {
		var err error
		if s, err = p.connect(ctx, t); err != nil {
			return err
		}
	}
	defer p.put(t.Name, s)
	s.link.setMeter(t.meter)
	defer s.link.setMeter(unasked())
	return work(s)
}

// take returns a device's idle session. If it has none, take makes room for a new one.
func (p *pool) take(name string) *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.remove(name); s != nil {
		return s
	}
	for len(p.idle) > 0 && len(p.idle)+len(p.room) > cap(p.room) {
		oldest := ""
		for name, s := range p.idle {
			if oldest == "" || s.since.Before(p.idle[oldest].since) {
				oldest = name
			}
		}
		p.remove(oldest).close()
	}
	return nil
}

func (p *pool) remove(name string) *session {
	s := p.idle[name]
	if s == nil {
		return nil
	}
	s.timer.Stop()
	delete(p.idle, name)
	return s.session
}

func (p *pool) put(name string, s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || !s.reusable() {
		s.close()
		return
	}
	kept := &idleSession{session: s, since: time.Now()}
	kept.timer = time.AfterFunc(p.idleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.idle[name] == kept {
			p.remove(name).close()
		}
	})
	p.idle[name] = kept
}

func (p *pool) connect(ctx context.Context, t *target) (*session, error) {
	dialing, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no answer within %v (devices.prompt_timeout)", p.timeout))
	defer cancel()
	sh, err := p.dialer.dial(dialing, t.SSH)
	if err != nil && (dialing.Err() != nil || errors.Is(err, context.DeadlineExceeded)) {
		<-dialing.Done() // a socket's deadline passes just before the context's
		return nil, fmt.Errorf("cannot connect: %w", context.Cause(dialing))
	} else if err != nil {
		return nil, err
	}
	s, err := newSession(sh, t.SSH, t.platform, p.timeout)
	if err != nil {
		sh.Close()
		return nil, err
	}
	if err := s.login(ctx); err != nil {
		s.close()
		return nil, fmt.Errorf("after signing in: %w", err)
	}
	return s, nil
}

// close ends the idle sessions, and each of the others when it is given back.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for name := range p.idle {
		p.remove(name).close()
	}
}
