package target

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
)

// Relay serves the target as one MCP server on a pair of streams, until the
// input ends. A server that dies is started again; if none starts, it fails.
func (t *Target) Relay(ctx context.Context, in io.Reader, out io.Writer) error {
	if e, err := t.Endpoint(); err == nil && t.usesDaemon(e) {
		return t.relayDaemon(ctx, e, in, out)
	}
	services, errs := &service.Set{}, make([]error, len(t.servers))
	for i, s := range t.servers {
		var e Endpoint
		if e, errs[i] = s.find(); errs[i] == nil {
			config := e.config()
			config.Capabilities = nil // the editor may answer any kind of question
			upstream := upstream.Start(upstream.Config{Client: config, StartTimeout: e.StartTimeout, QuoteStderr: true})
			defer upstream.Close()
			services.Put(s.name, timed{upstream, e.Timeout})
		}
	}
	for i, s := range t.servers {
		if errs[i] == nil {
			errs[i] = started(ctx, services.Get(s.name))
		}
		errs[i] = t.blame(s, errs[i])
	}
	if err := errors.Join(errs...); !slices.Contains(errs, nil) {
		return err
	} else if err != nil {
		t.options.Warnf("%v", err)
	}

	if !t.merged() {
		door, closeDoor := mcpdoor.Relay(services.Get(t.servers[0].name))
		defer closeDoor()
		return door.ServeStdio(ctx, in, out, mcpdoor.RelayScope, service.Caller{})
	}
	defaults := inventory.Default()
	publisher := publish.New(publish.Config{Services: services, Naming: publish.Naming{Style: publish.Short, Max: defaults.Gateway.MaxName}})
	defer publisher.Close()
	door := mcpdoor.New(publisher, defaults.Limits.Door())
	defer door.Close()
	return door.ServeStdio(ctx, in, out, publish.Merged, service.Caller{})
}

func started(ctx context.Context, s service.Service) error {
	if err := service.Started(ctx, s); err != nil {
		return err
	}
	if catalog := s.Catalog(); catalog.State == service.Down {
		return errors.New(catalog.Error)
	}
	return nil
}

// timed is a service with a limit on each request.
type timed struct {
	service.Service
	limit time.Duration
}

func (s timed) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Method == service.Subscribe {
		return s.Service.Handle(ctx, req)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, timedOut(s.limit))
	defer cancel()
	return s.Service.Handle(ctx, req)
}
