// Package webapi holds what the services made from an API's description share:
// loading in the background, checking arguments, and turning responses into
// results.
package webapi

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

const (
	firstPause, longestPause = 200 * time.Millisecond, 30 * time.Second
	loadTimeout              = 2 * time.Minute
	// largeDocument is the size from which a parser's memory is worth returning.
	largeDocument = 512 << 10
)

// A Config describes one service.
type Config struct {
	Spec   inventory.Service
	Limits inventory.Limits
	Vault  credential.Vault
	YAML   YAMLBudget
	Hits   *limit.Hits // may be nil
	Log    *slog.Logger
}

// SignIn returns the service's auth key, which may be empty.
func (c Config) SignIn() inventory.SignIn {
	if c.Spec.Auth == nil {
		return inventory.SignIn{}
	}
	return *c.Spec.Auth
}

// Client returns a client with the service's headers. The call's deadline is
// its only timeout.
func (c Config) Client(baseURL string, integration app.Integration) app.API {
	header := http.Header{"User-Agent": {"toolfab"}}
	for name, value := range c.Spec.Headers {
		header.Set(name, value)
	}
	return app.API{BaseURL: baseURL, Integration: integration, Header: header, Timeout: -1, MaxResponse: int64(c.Limits.Result), RedactResponses: true}
}

// A Loader reads a description, and adds its tools to the set.
type Loader func(ctx context.Context, set *Toolset) error

// A Service offers the tools that a [Loader] finds.
type Service struct {
	service.Offer
	tools  schema.Toolbox // complete before the catalog is ready
	prober prober         // likewise its addresses

	loans   chan *service.Loan // each for one attempt at loading
	stop    context.CancelFunc
	loading sync.WaitGroup
}

// Start returns at once, and loads in the background until it succeeds.
func Start(kind service.Kind, config Config, load Loader) *Service {
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{stop: stop, loans: make(chan *service.Loan, 1)}
	s.Account = config.Vault.Account
	s.Publish(&service.Catalog{State: service.Starting, Kind: kind})
	s.loading.Go(func() {
		backoff := service.Backoff{First: firstPause, Longest: longestPause, Jitter: true}
		for as := ctx; ctx.Err() == nil; {
			began := time.Now()
			if s.attempt(as, kind, config, load) {
				return
			}
			// A document that is slow to refuse must not keep a processor busy.
			wait := max(backoff.Next(), min(10*time.Since(began), longestPause))
			select {
			case loan := <-s.loans:
				as = credential.For(loan.In(ctx), service.Caller{User: loan.User})
			case <-time.After(wait):
				as = ctx
			case <-ctx.Done():
			}
		}
	})
	return s
}

func (s *Service) attempt(life context.Context, kind service.Kind, config Config, load Loader) (ready bool) {
	ctx, cancel := context.WithTimeoutCause(life, loadTimeout, errors.New("loading took longer than two minutes"))
	defer cancel()
	set := &Toolset{Config: config, tools: schema.Toolbox{Terse: true}}
	err := load(ctx, set)
	if err == nil {
		err = set.checkFilled()
	}
	if set.read > largeDocument {
		defer debug.FreeOSMemory()
	}
	if err != nil {
		if s.Catalog().Error != err.Error() {
			if life.Err() == nil {
				set.report(err)
			}
			s.Publish(&service.Catalog{State: service.Down, Kind: kind, Error: err.Error(), Unlisted: s.Account != nil && credential.Shared(config.SignIn().Credential) == nil})
		}
		return false
	}
	set.report(nil)
	s.tools, s.prober.addresses = set.tools, set.addresses
	s.Publish(&service.Catalog{State: service.Ready, Kind: kind, Instructions: set.Instructions, Tools: set.tools.Tools()})
	return true
}

// Handle calls a tool, once the service has had its first try at loading.
func (s *Service) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Method == service.ListAs {
		select {
		case s.loans <- req.Loan:
		default:
		}
		return new(service.Reply), nil
	}
	if s.Catalog().State == service.Starting {
		if err := service.Started(ctx, s); err != nil {
			return nil, err
		}
	}
	catalog := s.Catalog()
	if catalog.State != service.Ready {
		return nil, service.Errorf(service.CodeUnavailable, "the service is down: %s", catalog.Error)
	}
	return s.tools.Handle(ctx, req)
}

// Close stops loading.
func (s *Service) Close() error {
	s.stop()
	s.loading.Wait()
	return nil
}
