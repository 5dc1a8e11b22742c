package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// A server is one of a target's servers. It connects when first used.
type server struct {
	// name is its key in a configuration file, and id tells it from all others.
	name, id string
	target   *Target
	locate   func() (Endpoint, error)

	endpoint *Endpoint
	client   *mcp.Client
	// failure is why it did not start, so that it is not tried again for each list.
	failure error
}

func (s *server) find() (Endpoint, error) {
	if s.endpoint == nil {
		s.target.person.Lock() // a variable may have to be asked for
		defer s.target.person.Unlock()
		e, err := s.locate()
		if err != nil {
			return e, err
		}
		s.endpoint = &e
	}
	return *s.endpoint, nil
}

// maxSignIns stops a server that is never satisfied with its own scopes.
const maxSignIns = 2

// do runs an operation, and runs it again if it was refused until a sign-in.
func (s *server) do(ctx context.Context, op func(context.Context, *clock) error) error {
	for signIns := 0; s.failure == nil; signIns++ {
		e, err := s.find()
		if err == nil && s.client == nil {
			err = within(ctx, e.StartTimeout, func(ctx context.Context, _ *clock) (err error) {
				s.client, err = s.connect(ctx, e)
				if err == nil && e.Protocol != "" && s.client.Info().Protocol != e.Protocol {
					err = fmt.Errorf("the server answered with MCP %s, not %s: change --protocol, or leave it out", s.client.Info().Protocol, e.Protocol)
					s.client.Close()
					s.client = nil
				}
				return err
			})
		}
		if err == nil {
			err = within(ctx, e.Timeout, op)
		}
		if refusal, ok := errors.AsType[*credential.SignInError](err); ok && s.target.options.SignIn != nil && signIns < maxSignIns {
			if err = s.signIn(ctx, e, refusal); err == nil {
				continue
			}
		}
		if s.client != nil {
			return err
		}
		s.failure = err
	}
	return s.failure
}

func (s *server) signIn(ctx context.Context, e Endpoint, refusal *credential.SignInError) error {
	s.target.person.Lock()
	defer s.target.person.Unlock()
	_, err := credential.Login(ctx, e.URL, refusal, e.Presets(*s.target.options.SignIn))
	return err
}

func (s *server) connect(ctx context.Context, e Endpoint) (*mcp.Client, error) {
	config := e.config()
	config.Warn = func(err error) { s.target.options.Warnf("%v", err) }
	if s.target.usesDaemon(e) {
		return s.target.connectDaemon(ctx, e, config)
	}
	c, err := s.connectCached(ctx, config)
	if status, ok := errors.AsType[*mcp.StatusError](err); !ok || !e.SSE || status.NeedsSignIn() || status.Code >= http.StatusInternalServerError {
		return c, err
	}
	// The address was not SSE after all, or did not need /sse added.
	config.SSE = e.asGiven != ""
	if config.SSE {
		config.URL = e.asGiven
	} else if s.target.options.Transport != "" {
		return nil, err
	}
	if c, err := mcp.Connect(ctx, config); err == nil || mcp.NeedsSignIn(err) {
		return c, err
	}
	return nil, err
}

// connectCached skips the probe for a server that lately had no answer to it.
func (s *server) connectCached(ctx context.Context, config mcp.ClientConfig) (*mcp.Client, error) {
	if config.SSE || config.Protocol != "" {
		return mcp.Connect(ctx, config)
	}
	if hadSessions(s.id) {
		fixed := config
		fixed.Protocol = mcp.Session
		c, err := mcp.Connect(ctx, fixed)
		if err == nil || neverArrived(err) {
			return c, err
		}
		forgetSessions(s.id)
		if ctx.Err() != nil {
			return nil, err
		}
	}
	c, err := mcp.Connect(ctx, config)
	if err == nil && mcp.HasSessions(c.Info().Protocol) {
		rememberSessions(s.id)
	}
	return c, err
}

// neverArrived reports whether an error says nothing about the server's era.
func neverArrived(err error) bool {
	status, ok := errors.AsType[*mcp.StatusError](err)
	return mcp.NeedsSignIn(err) || ok && status.Busy() || service.AsError(err).Code == service.CodeUnavailable
}

func (s *server) call(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
	return service.Converse(ctx, func(ctx context.Context, req *service.Request) (reply *service.Reply, err error) {
		err = s.do(ctx, func(ctx context.Context, limit *clock) (err error) {
			reply, err = s.client.Call(ctx, req, func(ctx context.Context, q service.Question) (json.RawMessage, error) {
				defer limit.pause()()
				return ask(ctx, q)
			})
			return err
		})
		return reply, err
	}, req, ask)
}

// A clock limits the time that a server takes, which excludes a person's.
type clock struct {
	timer *time.Timer
	limit time.Duration
}

func (c *clock) pause() (restart func()) {
	c.timer.Stop()
	return func() { c.timer.Reset(c.limit) }
}

func timedOut(limit time.Duration) error {
	return service.Errorf(service.CodeTimeout, "timed out: the server did not answer within %v; raise --timeout if it needs longer", limit)
}

func within(ctx context.Context, limit time.Duration, op func(context.Context, *clock) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(limit, func() { cancel(timedOut(limit)) })
	defer timer.Stop()
	err := op(ctx, &clock{timer, limit})
	if err != nil && ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
		return context.Cause(ctx)
	}
	return err
}
