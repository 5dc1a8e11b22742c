package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// sessions holds a connection for each caller of an isolated service.
type sessions struct {
	life   context.Context
	config *Config
	work   sync.WaitGroup
	// failed is told of a session's process that ended by itself and printed something.
	failed func(failure)

	mu   sync.Mutex
	open map[string]*session
}

type session struct {
	*link
	masker masker
	end    context.CancelFunc
	calls  int
	idle   *time.Timer
}

// acquire returns the caller's connection, making it on first use.
func (p *sessions) acquire(ctx context.Context, caller service.Caller, protocol string) (*session, func(), error) {
	s, err := p.enter(caller, protocol)
	if err != nil {
		return nil, nil, err
	}
	release := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.calls--
		if s.calls == 0 {
			s.idle.Reset(p.config.SessionIdle)
		}
	}
	if _, err := s.wait(ctx); err != nil {
		release()
		return nil, nil, err
	}
	return s, release, nil
}

func (p *sessions) enter(caller service.Caller, protocol string) (*session, error) {
	key := "user " + caller.User
	if caller.User == "" {
		key = "session " + caller.Session
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.open[key]
	switch {
	case p.life.Err() != nil:
		return nil, service.Errorf(service.CodeUnavailable, "the service has stopped")
	case s == nil && len(p.open) >= p.config.MaxSessions:
		return nil, service.Errorf(service.CodeUnavailable, "the service already has %d callers' sessions (max_sessions): try again later", len(p.open))
	case s == nil:
		s = p.start(key, caller, protocol)
	}
	s.calls++
	s.idle.Stop()
	return s, nil
}

func (p *sessions) start(key string, caller service.Caller, protocol string) *session {
	ctx, end := context.WithCancel(p.life)
	s := &session{link: newLink(), masker: masker{p.config.Secrets.Fork()}, end: end}
	p.open[key] = s
	forget := func(onlyIfIdle bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.open[key] == s && (!onlyIfIdle || s.calls == 0) {
			delete(p.open, key)
			s.idle.Stop()
			end()
		}
	}
	s.idle = time.AfterFunc(p.config.SessionIdle, func() { forget(true) })
	p.work.Go(func() {
		var stderr string
		report := func(cause error) {
			if stderr != "" {
				p.failed(failure{s.masker.failure(cause).Error(), s.masker.sent.InErrors().Text(stderr)})
			}
		}
		if s.client, s.err = p.connect(ctx, caller, protocol, s.masker, func(output string) { stderr = output }); s.err != nil {
			report(s.err)
			forget(false)
			close(s.settled)
			return
		}
		close(s.settled)
		select {
		case <-ctx.Done():
		case <-s.client.Done():
			defer report(s.client.Err())
		}
		forget(false)
		s.client.Close()
	})
	return s
}

func (p *sessions) connect(ctx context.Context, caller service.Caller, protocol string, m masker, output func(string)) (*mcp.Client, error) {
	config := p.config.Client
	config.Protocol, config.Output = protocol, output
	if p.config.TransportFor != nil {
		config.Transport = p.config.TransportFor(caller)
	}
	config.Transport = m.noting(config.Transport)
	ctx, cancel := context.WithTimeout(ctx, p.config.StartTimeout)
	defer cancel()
	client, err := mcp.Connect(ctx, config)
	if err != nil {
		return nil, service.Errorf(service.CodeUnavailable, "cannot open your session: %v", m.failure(err))
	}
	if protocol != mcp.Stateless {
		// What a server asks as it starts must not reach the first call: a
		// file server would swap its configured folders for the caller's roots.
		_, _ = client.Request(ctx, mcp.Ping, nil)
	}
	return client, nil
}

// close waits for the sessions, which end with the service.
func (p *sessions) close() {
	p.mu.Lock() // no session starts after this
	defer p.work.Wait()
	defer p.mu.Unlock()
}
