// Package upstream makes a service of an existing MCP server, and reconnects when it fails.
package upstream

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config describes an upstream server.
type Config struct {
	// Client says where it is. Its Changed and Warn are set here, and its
	// Capabilities default to every kind of question, and MCP Apps: one
	// connection and one list serve all callers, so it declares what any may have.
	Client mcp.ClientConfig
	// ID, if set, tells a gateway's service from all others, to find loops. Name is what errors call it.
	ID, Name string
	// StartTimeout bounds connecting and listing. Zero means two minutes.
	StartTimeout time.Duration

	// Isolate gives each caller a connection of its own: at most MaxSessions
	// (zero means 32), each closed after SessionIdle (zero means ten minutes).
	Isolate     bool
	MaxSessions int
	SessionIdle time.Duration
	// TransportFor, if set, replaces Client.Transport on a caller's connection.
	// It is given the source of that caller's latest loan.
	TransportFor func(func() *service.Loan) func(http.RoundTripper) http.RoundTripper
	// Account is set if each request has a loan, whose secret a process gets in SecretEnv.
	Account   *service.Account
	SecretEnv string
	// ListsAsUser lets a user's connection list what the server shows to no stranger.
	ListsAsUser bool

	// Secrets, if set, are hidden in all that the server sends back, as are the
	// credentials that a transport adds.
	Secrets *secret.Sent
	// QuoteStderr puts a process's last lines in errors, for a server whose only
	// caller is its operator. Otherwise they are in the catalog's Stderr.
	QuoteStderr bool
	// Journal, if set, gets what each process writes to stderr.
	Journal *journal.Journal
	// ToolsOnly leaves prompts and resources unlisted.
	ToolsOnly bool
	// Failed, if set, is told why a connection was lost or not made, unless that is as last time.
	Failed func(error)
	Log    *slog.Logger
}

// clientFor returns the settings of one connection, which has its own Command.
func (c *Config) clientFor(m masker) mcp.ClientConfig {
	config := c.Client
	if config.Command != nil {
		if config.Command = new(*config.Command); c.Journal != nil {
			config.Command.Stderr = c.Journal.Stream(m.sent)
		}
	}
	return config
}

// A Service relays requests to an upstream server.
type Service struct {
	service.Offer

	config Config
	masker masker // of the shared connection
	link   atomic.Pointer[link]
	// lastFailure is the latest of any connection.
	lastFailure atomic.Pointer[failure]
	recheck     chan struct{}
	timedOut    atomic.Bool // a call has timed out since the last successful list
	sessions    sessions
	lot         service.Lot
	byUser      userListing

	stop context.CancelFunc
	work sync.WaitGroup
}

// A failure is why a connection ended or was not made, and what its process printed last.
type failure struct{ cause, stderr string }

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
		config.Client.Capabilities = json.RawMessage(`{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}},"roots":{},` + mcp.AppsCapability + `}`)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{config: config, masker: masker{config.Secrets.Fork()}, recheck: make(chan struct{}, 1), stop: stop}
	s.sessions = sessions{life: ctx, config: &s.config, open: map[string]*session{}, failed: func(f failure) {
		s.lastFailure.Store(&f)
		s.requestCheck() // which publishes it
	}}
	s.Account = config.Account
	s.lastFailure.Store(new(failure))
	s.Publish(&service.Catalog{State: service.Starting, Kind: service.MCP, Hops: s.ownHop()})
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
	if req.Method == service.ForgetUser {
		s.sessions.forget(req.Caller)
		return new(service.Reply), nil
	}
	shared, err := s.connection(ctx)
	if errors.Is(err, errUsersOnly) {
		return s.handleAsUser(ctx, req)
	} else if err != nil {
		return nil, err
	}
	return s.relay(ctx, shared, req)
}

// relay passes a request to the shared client, or to a connection in its protocol.
func (s *Service) relay(ctx context.Context, shared *mcp.Client, req *service.Request) (*service.Reply, error) {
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
	masker := s.masker
	if s.config.Isolate {
		own, release, err := s.sessions.acquire(ctx, req, client.Info().Protocol)
		if err != nil {
			return nil, err
		}
		defer release()
		client, masker = own.client, own.masker
	}
	reply, err := masker.call(ctx, client, req, ask)
	if err == nil {
		return reply, nil
	}
	if ctx.Err() != nil {
		if !s.config.Isolate && service.AsError(context.Cause(ctx)).Code == service.CodeTimeout {
			s.timedOut.Store(true)
			s.requestCheck() // the server may have hung
		}
		if errors.Is(err, context.Cause(ctx)) || errors.Is(err, ctx.Err()) {
			return nil, err
		}
	}
	if code := service.AsError(err).Code; code == service.CodeUnavailable || code == service.CodeOutcomeUnknown {
		s.requestCheck()
	}
	return nil, masker.failure(err)
}

func (s *Service) requestCheck() {
	select {
	case s.recheck <- struct{}{}:
	default:
	}
}

const (
	firstPause, longestPause = 100 * time.Millisecond, 15 * time.Second
	// steadyAfter is how long a connection must last to reset the pause.
	steadyAfter = 10 * time.Second
	// pollEvery finds the changes and deaths that a server does not announce.
	pollEvery = 30 * time.Second
	// optionalListTimeout bounds the lists other than that of the tools, which are asked for together.
	optionalListTimeout = 15 * time.Second
	// listInterval prevents a busy loop when a server announces a change after every list.
	listInterval = 100 * time.Millisecond
)

var errSilent = errors.New("the server did not answer")

// supervise connects again and again. After a connection that worked, the
// tools stay listed and calls wait, unless the next attempt fails too.
func (s *Service) supervise(ctx context.Context) {
	var lastError string
	var listed bool
	backoff := service.Backoff{First: firstPause, Longest: longestPause, Jitter: true}
	for {
		began := time.Now()
		var stderr string
		connected, err := s.serve(ctx, func(output string) { stderr = output })
		if ctx.Err() != nil {
			s.fail(failure{cause: "the service has stopped"})
			return
		}
		if !listed && !connected && s.needsUser(err) {
			s.listAsUsers(ctx, failure{s.masker.failure(err).Error(), s.masker.sent.InErrors().Text(stderr)})
			return
		}
		listed = listed || connected
		rest := retryAfter(err)
		err = s.masker.failure(err)
		if err.Error() != lastError {
			s.config.Log.Warn("service failed, and will be tried again", "error", err)
			if s.config.Failed != nil {
				s.config.Failed(err)
			}
		}
		lastError = err.Error()
		f := failure{lastError, s.masker.sent.InErrors().Text(stderr)}
		s.lastFailure.Store(&f)
		if !connected {
			s.fail(f)
		} else if time.Since(began) > steadyAfter {
			backoff.Reset()
		}
		_ = service.Sleep(ctx, max(backoff.Next(), rest)) // the loop sees the context end
	}
}

// retryAfter is how long a busy server has asked us to wait, up to five minutes.
func retryAfter(err error) time.Duration {
	if status, ok := errors.AsType[*mcp.StatusError](err); ok {
		return min(status.RetryAfter, 5*time.Minute)
	}
	return 0
}

// fail marks the service as down, and makes calls fail at once with the cause.
func (s *Service) fail(f failure) {
	s.settle(nil, service.Errorf(service.CodeUnavailable, "the service is down: %s", f.cause))
	if now := s.Catalog(); now.State != service.Down || now.Error != f.cause {
		s.Publish(&service.Catalog{State: service.Down, Kind: service.MCP, Error: f.cause, Stderr: f.stderr, Hops: s.ownHop()})
	}
}

func (s *Service) settle(client *mcp.Client, err error) *link {
	l := s.link.Load()
	select {
	case <-l.settled:
		l = newLink()
	default:
	}
	l.client, l.err = client, err
	s.link.Store(l)
	close(l.settled)
	return l
}

// serve holds one connection for as long as it works. If that is to a process,
// it has called output by the time it returns.
func (s *Service) serve(ctx context.Context, output func(string)) (connected bool, err error) {
	client, catalog, err := s.connect(ctx, output)
	if err != nil {
		return false, err
	}
	defer client.Close()
	defer s.link.CompareAndSwap(s.settle(client, nil), newLink())
	s.config.Log.Debug("service ready", "tools", len(catalog.Tools), "protocol", client.Info().Protocol)

	var published [sha256.Size]byte
	var listed time.Time
	for {
		if catalog != nil {
			f := s.lastFailure.Load()
			catalog.Error, catalog.Stderr = f.cause, f.stderr
			if sum := sha256.Sum256(rawjson.Marshal(catalog)); sum != published {
				published = sum
				s.Publish(catalog)
			}
		}
		select {
		case <-s.recheck:
		case <-time.After(pollEvery):
		case <-client.Done():
			return true, client.Err()
		case <-ctx.Done():
			return true, ctx.Err()
		}
		select {
		case <-time.After(listInterval - time.Since(listed)):
		case <-client.Done():
			return true, client.Err()
		}
		if catalog, err = s.list(ctx, client, s.masker); err == nil {
			s.timedOut.Store(false)
		} else if s.needsReconnect(client, err) {
			return true, err
		}
		listed = time.Now()
	}
}

// needsReconnect tells from a failure to list whether to connect anew. A busy server
// may fail to list, and its calls must not die for that.
func (s *Service) needsReconnect(client *mcp.Client, err error) bool {
	if status, ok := errors.AsType[*mcp.StatusError](err); ok && status.Busy() {
		return false
	}
	if errors.Is(err, errSilent) {
		return client.Idle() || s.timedOut.Swap(false)
	}
	return errors.Is(err, errLoop) || service.AsError(err).Code == service.CodeUnavailable || (s.config.Client.URL != "" && client.Idle())
}

func (s *Service) connect(ctx context.Context, output func(string)) (*mcp.Client, *service.Catalog, error) {
	config := s.config.clientFor(s.masker)
	config.Shared = true
	config.Changed, config.Transport = s.requestCheck, s.masker.noting(config.Transport)
	if !s.config.QuoteStderr {
		config.Output = output
	}
	config.Warn = func(err error) { s.config.Log.Warn("service has a fault", "error", s.masker.failure(err)) }
	ctx, cancel := s.startContext(ctx)
	defer cancel()
	client, err := mcp.Connect(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	catalog, err := s.list(ctx, client, s.masker)
	if err == nil && s.config.ListsAsUser && len(catalog.Tools)+len(catalog.Prompts)+len(catalog.Resources)+len(catalog.Templates) == 0 {
		err = errEmpty
	}
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, catalog, nil
}

func (s *Service) startContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.config.StartTimeout, fmt.Errorf("%w within %v", errSilent, s.config.StartTimeout))
}

// list reads a whole catalog. Only a failure to list tools is fatal: any other
// list stays as it was.
func (s *Service) list(ctx context.Context, client *mcp.Client, masker masker) (*service.Catalog, error) {
	ctx, cancel := s.startContext(ctx)
	defer cancel()
	info := client.Info()
	catalog := &service.Catalog{
		State: service.Ready, Kind: service.MCP, Instructions: info.Instructions,
		Reads:      info.Capabilities.Get("resources") != nil,
		Completes:  info.Capabilities.Get("completions") != nil,
		Subscribes: info.Capabilities.Object("resources").True("subscribe"),
	}
	optional := func(capability string, list func(context.Context) ([]service.Item, error), before []service.Item) []service.Item {
		if s.config.ToolsOnly || info.Capabilities.Get(capability) == nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, optionalListTimeout)
		defer cancel()
		items, err := list(ctx)
		if err == nil {
			return items
		}
		if !errors.Is(err, context.Canceled) {
			s.config.Log.Warn("cannot list "+capability, "error", masker.failure(err))
		}
		return before
	}
	// Some servers have tools and do not declare them, so this always asks.
	tools, err := client.Tools(ctx)
	if err != nil && (info.Capabilities.Get("tools") != nil || client.Err() != nil) {
		return nil, fmt.Errorf("listing tools: %w", err)
	}
	catalog.Tools = tools
	if catalog.Hops, err = s.hops(ctx, client); err != nil {
		return nil, err
	}
	before := s.Catalog()
	var lists sync.WaitGroup
	lists.Go(func() { catalog.Prompts = optional("prompts", client.Prompts, before.Prompts) })
	lists.Go(func() { catalog.Resources = optional("resources", client.Resources, before.Resources) })
	lists.Go(func() { catalog.Templates = optional("resources", client.Templates, before.Templates) })
	lists.Wait()
	return catalog, nil
}
