package upstream

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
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
	key string
	// account tells one credential of the caller from the next, and loan is the latest.
	account string
	loan    atomic.Pointer[service.Loan]
	used    time.Time
	masker  masker
	end     context.CancelFunc
	calls   int
	idle    *time.Timer
}

// acquire returns the caller's connection, making it on first use.
func (p *sessions) acquire(ctx context.Context, req *service.Request, protocol string) (*session, func(), error) {
	s, err := p.enter(req, protocol)
	if err != nil {
		return nil, nil, err
	}
	release := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.calls, s.used = s.calls-1, time.Now()
		if s.calls == 0 && p.open[s.key] == s {
			s.idle.Reset(p.config.SessionIdle)
		} else if s.calls == 0 { // it was replaced
			s.end()
		}
	}
	if _, err := s.wait(ctx); err != nil {
		release()
		return nil, nil, err
	}
	return s, release, nil
}

func keyOf(caller service.Caller) string {
	if caller.User == "" {
		return "session " + caller.Session
	}
	return "user " + caller.User
}

func (p *sessions) enter(req *service.Request, protocol string) (*session, error) {
	var account string
	if p.config.Account != nil {
		if req.Loan.Secret("") == "" {
			return nil, service.Errorf(service.CodeUnavailable, "the request came without its user's credential")
		}
		account = cmp.Or(req.Loan.Grant, req.Loan.Secret(""))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.open[keyOf(req.Caller)]
	if s != nil && s.account != account {
		p.drop(s)
		s = nil
	}
	switch {
	case p.life.Err() != nil:
		return nil, service.Errorf(service.CodeUnavailable, "the service has stopped")
	case s == nil && len(p.open) >= p.config.MaxSessions && !p.makeRoom():
		return nil, service.Errorf(service.CodeUnavailable, "all of the service's %d sessions have calls under way (max_sessions): try again later", len(p.open))
	case s == nil:
		s = p.start(req, account, protocol)
	}
	s.loan.Store(req.Loan)
	s.calls++
	s.idle.Stop()
	return s, nil
}

// makeRoom ends the session that has been idle longest, if any is idle.
func (p *sessions) makeRoom() bool {
	var oldest *session
	for _, s := range p.open {
		if s.calls == 0 && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
	}
	if oldest != nil {
		p.drop(oldest)
	}
	return oldest != nil
}

// drop takes a session out of use. It ends with its last call.
func (p *sessions) drop(s *session) {
	delete(p.open, s.key)
	s.idle.Stop()
	if s.calls == 0 {
		s.end()
	}
}

// forget ends a caller's session and its calls.
func (p *sessions) forget(caller service.Caller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.open[keyOf(caller)]; s != nil {
		p.drop(s)
		s.end()
	}
}

// pick returns the session with a key if that is connected, or else any that is, or nil.
func (p *sessions) pick(key string) (picked *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.open {
		select {
		case <-s.settled:
			if s.err == nil && (picked == nil || s.key == key) {
				picked = s
			}
		default:
		}
	}
	return picked
}

func (p *sessions) start(req *service.Request, account, protocol string) *session {
	ctx, end := context.WithCancel(p.life)
	key, user := keyOf(req.Caller), req.Caller.User
	s := &session{link: newLink(), key: key, account: account, masker: masker{p.config.Secrets.Fork()}, end: end}
	s.loan.Store(req.Loan)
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
		if s.client, s.err = p.connect(ctx, s, user, protocol, func(output string) { stderr = output }); s.err != nil {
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

func (p *sessions) connect(ctx context.Context, s *session, user, protocol string, output func(string)) (*mcp.Client, error) {
	config, m := p.config.clientFor(s.masker), s.masker
	if config.Command != nil {
		config.Command.Env = append(slices.Clip(config.Command.Env), proc.UserVariable+"="+user)
		if p.config.SecretEnv != "" {
			config.Command.Env = append(config.Command.Env, p.config.SecretEnv+"="+s.account)
			m.sent.Add(true, s.account)
		}
	}
	config.Protocol, config.Output = protocol, output
	if p.config.TransportFor != nil {
		config.Transport = p.config.TransportFor(s.loan.Load)
	}
	config.Transport = m.noting(config.Transport)
	ctx, cancel := context.WithTimeout(ctx, p.config.StartTimeout)
	defer cancel()
	client, err := mcp.Connect(ctx, config)
	if service.TokenRefused(err) {
		return nil, m.failure(err)
	} else if err != nil {
		return nil, service.Errorf(service.CodeUnavailable, "cannot open your session: %v", m.failure(err))
	}
	if client.Info().Protocol != mcp.Stateless {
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
