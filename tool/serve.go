package tool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// An appService is an app as a service, for package server and the gateway.
type appService struct {
	service.Offer
	app    *wrappedApp
	config service.GoConfig
	lot    service.Lot
	stop   func()

	listing sync.Mutex
	current atomic.Pointer[contents]
}

// contents are what an app offers at one moment.
type contents struct {
	catalog   *service.Catalog
	tools     map[string]*parts
	prompts   map[string]*Prompt
	resources map[string]*resource // templates too
	templates []*resource
	// relay, if set, answers for every other prompt and resource.
	relay service.Handler
}

// Serve makes a [service.GoApp] of w.
func (w *wrappedApp) Serve(config service.GoConfig) (service.GoService, error) {
	s := &appService{app: w, config: config}
	s.Account = config.Account
	s.stop = w.Watch(func() {
		if err := s.list(); err != nil {
			slog.Warn("an app has changed, and its old lists still serve", "error", err)
		}
	})
	if err := s.list(); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *appService) Close() error {
	s.stop()
	return s.lot.Close()
}

func (s *appService) list() error {
	s.listing.Lock()
	defer s.listing.Unlock()
	c := &contents{
		catalog: &service.Catalog{State: service.Ready, Kind: service.App},
		tools:   map[string]*parts{}, prompts: map[string]*Prompt{}, resources: map[string]*resource{},
	}
	tools, err := openApp(s.app)
	for _, t := range tools {
		if s.config.Wants == nil || s.config.Wants(&t.spec) {
			c.catalog.Tools, c.tools[t.spec.Name] = append(c.catalog.Tools, &t.spec), t
			err = errors.Join(err, c.addPrompts(t.spec.Name, t.prompts))
		}
	}
	if err = errors.Join(err, c.addOptional(s.app.App)); err != nil {
		return fmt.Errorf("app %s: %w", s.app.Name(), err)
	}
	s.current.Store(c)
	s.Publish(c.catalog)
	return nil
}

// addOptional adds what the app's optional methods give.
func (c *contents) addOptional(app App) (err error) {
	if guide, ok := app.(interface{ Instructions() string }); ok {
		c.catalog.Instructions = guide.Instructions()
	}
	if lister, ok := app.(interface{ ListPrompts() []Prompt }); ok {
		prompts := lister.ListPrompts()
		if err = checkPrompts(prompts); err == nil {
			err = c.addPrompts("", prompts)
		}
	}
	if lister, ok := app.(interface{ ListResources() []Resource }); ok {
		for _, r := range lister.ListResources() {
			err = errors.Join(err, c.addResource(r))
		}
	}
	if connection, ok := app.(*Connection); ok && connection.relays {
		from := connection.catalog.Load()
		c.catalog.Prompts, c.catalog.Resources, c.catalog.Templates = from.Prompts, from.Resources, from.Templates
		c.catalog.Reads, c.catalog.Completes, c.catalog.Subscribes = from.Reads, from.Completes, from.Subscribes
		c.relay = connection.upstream.Handle
	}
	return err
}

func (c *contents) addPrompts(tool string, prompts []Prompt) error {
	for _, p := range prompts {
		item := p.item(tool)
		if c.prompts[item.Name] != nil {
			return fmt.Errorf("two prompts are named %s", item.Name)
		}
		c.catalog.Prompts, c.prompts[item.Name] = append(c.catalog.Prompts, item), &p
		c.catalog.Completes = c.catalog.Completes || p.Complete != nil
	}
	return nil
}

func (c *contents) addResource(given Resource) error {
	r, err := openResource(given)
	switch {
	case err != nil:
		return err
	case c.resources[r.URI] != nil:
		return fmt.Errorf("two resources have the URI %s", r.URI)
	case r.isTemplate():
		c.catalog.Templates, c.templates = append(c.catalog.Templates, r.item()), append(c.templates, r)
	default:
		c.catalog.Resources = append(c.catalog.Resources, r.item())
	}
	c.resources[r.URI], c.catalog.Reads = r, true
	c.catalog.Completes = c.catalog.Completes || r.Complete != nil
	c.catalog.Subscribes = c.catalog.Subscribes || r.Subscribe != nil
	return nil
}

func (s *appService) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	c := s.current.Load()
	if t := c.tools[req.Name]; t != nil && req.Method == service.CallTool {
		return s.call(ctx, t, req)
	}
	if req.Method != service.CallTool && c.relay != nil {
		return c.relay(ctx, req)
	}
	handle, err := c.find(req)
	if err != nil {
		return nil, err
	}
	return s.lot.Handle(ctx, req, func(ctx context.Context, req *service.Request, ask service.Ask) (reply *service.Reply, err error) {
		defer survive(ctx, req, &reply, &err)
		ctx, end := within(ctx, req, ask)
		defer end()
		reply, err = handle(ctx, req)
		if rpc := protocolFailure(ctx, err); rpc != nil {
			return nil, rpc
		}
		return reply, err
	})
}

func (s *appService) call(ctx context.Context, t *parts, req *service.Request) (*service.Reply, error) {
	run := t.run
	if s.config.Guard {
		run = t.guarded
	}
	switch {
	case t.layers != nil:
		return s.lot.Handle(ctx, req, func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
			return t.through(ctx, nil, req, ask, run)
		})
	case t.relay != nil && t.rails == nil && t.redactions == nil:
		return t.relay(ctx, req)
	}
	return s.lot.Handle(ctx, req, run)
}

// find returns the handler of the prompt or the resource that a request is about.
func (c *contents) find(req *service.Request) (service.Handler, error) {
	method := req.Method
	if method == service.Complete {
		method = service.GetPrompt
		if params, _ := rawjson.Parse(req.Args); params.Object("ref").Text("type") == "ref/resource" {
			method = service.ReadResource
		}
	}
	switch method {
	case service.GetPrompt:
		if p := c.prompts[req.Name]; p != nil {
			return p.handle, nil
		}
		return nil, service.Unknown("prompt", req.Name, slices.Sorted(maps.Keys(c.prompts)))
	case service.ReadResource, service.Subscribe:
		r, vars := c.resource(req)
		if r == nil {
			return nil, noResource(req.Name)
		}
		return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			return r.handle(ctx, req, vars)
		}, nil
	}
	return nil, c.catalog.Lacks(req)
}

// resource prefers an exact URI to a template, and then the template listed first.
func (c *contents) resource(req *service.Request) (*resource, map[string]string) {
	if r := c.resources[req.Name]; r != nil && (!r.isTemplate() || req.Method == service.Complete) {
		return r, map[string]string{}
	}
	for _, r := range c.templates {
		if vars := r.match(req.Name); vars != nil {
			return r, vars
		}
	}
	return nil, nil
}
