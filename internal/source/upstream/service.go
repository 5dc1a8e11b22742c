// Package upstream makes a service of an existing MCP server, and keeps it up.
package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config describes an upstream server.
type Config struct {
	// Client says where it is. Its Changed and Warn are set here, and its
	// Capabilities default to every kind of question.
	Client mcp.ClientConfig
	// StartTimeout bounds connecting and listing. Zero means two minutes.
	StartTimeout time.Duration

	// Isolate gives each caller a connection of its own: at most MaxSessions
	// (zero means 32), each closed after SessionIdle (zero means ten minutes).
	Isolate     bool
	MaxSessions int
	SessionIdle time.Duration
	// TransportFor, if set, replaces Client.Transport on a caller's connection.
	TransportFor func(service.Caller) func(http.RoundTripper) http.RoundTripper

	// Scrubber hides the service's secrets where an error quotes the server.
	Scrubber secret.Scrubber
	Log      *slog.Logger
}

// A Service relays requests to an upstream server.
type Service struct {
	service.Offer

	config   Config
	link     atomic.Pointer[link]
	recheck  chan struct{}
	timedOut atomic.Bool // a call has, since the server last listed
	sessions sessions
	lot      service.Lot

	stop context.CancelFunc
	work sync.WaitGroup
}

// A link is one attempt to connect. Calls that come meanwhile wait for it.
type link struct {
	settled chan struct{}
	client  *mcp.Client
	err     error
}

func newLink() *link { return &link{settled: make(chan struct{})} }

// wait prefers the link to an ended context, since a cancelled round must still
// reach its parked call to end it.
func (l *link) wait(ctx context.Context) (*mcp.Client, error) {
	select {
	case <-l.settled:
	case <-ctx.Done():
	}
	select {
	case <-l.settled:
		return l.client, l.err
	default:
		return nil, context.Cause(ctx)
	}
}

// Start returns at once, and connects in the background until Close.
func Start(config Config) *Service {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.StartTimeout = cmp.Or(config.StartTimeout, 2*time.Minute)
	config.MaxSessions = cmp.Or(config.MaxSessions, 32)
	config.SessionIdle = cmp.Or(config.SessionIdle, 10*time.Minute)
	if config.Client.Capabilities == nil {
		config.Client.Capabilities = json.RawMessage(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{}}`)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{config: config, recheck: make(chan struct{}, 1), stop: stop}
	s.sessions = sessions{life: ctx, config: &s.config, open: map[string]*session{}}
	s.Publish(&service.Catalog{State: service.Starting, Kind: service.MCP})
	s.link.Store(newLink())
	s.work.Go(func() { s.supervise(ctx) })
	return s
}

// Close ends the connections, and the processes behind them.
func (s *Service) Close() error {
	err := s.lot.Close() // while the server can still be told
	s.stop()
	s.work.Go(s.sessions.close)
	s.work.Wait()
	return err
}

// Handle relays one round of a request.
func (s *Service) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	shared, err := s.connection(ctx)
	if err != nil {
		return nil, err
	}
	if shared.Info().Protocol == mcp.Stateless {
		return s.call(ctx, shared, req, nil)
	}
	return s.lot.Handle(ctx, req, func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
		return s.call(ctx, shared, req, ask)
	})
}

// connection returns the shared client. If that has just died, it waits for the next.
func (s *Service) connection(ctx context.Context) (*mcp.Client, error) {
	for {
		l := s.link.Load()
		client, err := l.wait(ctx)
		if err != nil || client.Err() == nil {
			return client, err
		}
		s.link.CompareAndSwap(l, newLink())
	}
}

func (s *Service) call(ctx context.Context, client *mcp.Client, req *service.Request, ask service.Ask) (*service.Reply, error) {
	if s.config.Isolate {
		own, release, err := s.sessions.acquire(ctx, req.Caller, client.Info().Protocol)
		if err != nil {
			return nil, s.mask(err)
		}
		defer release()
		client = own
	}
	reply, err := client.Call(ctx, req, ask)
	if err == nil {
		return reply, nil
	}
	if ctx.Err() != nil {
		if !s.config.Isolate && service.AsError(context.Cause(ctx)).Code == service.CodeTimeout {
			s.timedOut.Store(true)
			s.requestCheck() // the server may have hung
		}
		return nil, err
	}
	if code := service.AsError(err).Code; code == service.CodeUnavailable || code == service.CodeOutcomeUnknown {
		s.requestCheck()
	}
	return nil, s.mask(err)
}

func (s *Service) requestCheck() {
	select {
	case s.recheck <- struct{}{}:
	default:
	}
}

// mask hides the service's own credentials, which a server may echo.
func (s *Service) mask(err error) error {
	text := s.config.Scrubber.Text(err.Error())
	if rpc, ok := errors.AsType[*service.Error](err); ok {
		masked := &service.Error{Code: rpc.Code, Message: text}
		if rpc.Code == mcp.CodeURLElicitation {
			masked.Data = rpc.Data // its addresses must work, and may hold a setting such as a client id
		} else if data := s.config.Scrubber.Bytes(rpc.Data); json.Valid(data) {
			masked.Data = data
		}
		return masked
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}
