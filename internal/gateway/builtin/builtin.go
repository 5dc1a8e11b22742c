// Package builtin is the gateway's own tools, as the service fastmcp: those
// that describe the gateway, and those that fit a large catalog or a large
// result to an agent's context.
package builtin

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/ranking"
	"github.com/toolfab/toolfab/internal/gateway/results"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// Name is the service's name, which is NorFab's for its MCP gateway.
const Name = inventory.BuiltinService

// A Gateway says what it publishes to a caller, and is the way into the chain.
// [publish.Publisher] is one.
type Gateway interface {
	Tools(publish.Scope, service.Caller) []service.Published
	Prompts(publish.Scope, service.Caller) []service.Published
	Uses(scope publish.Scope, service string) bool
	// Sees reports whether the caller may know of a service that lists no tools.
	Sees(c service.Caller, service string) bool
	View(publish.Scope, service.Caller) *publish.View
	Onward(ctx context.Context, via *service.Request, name string) (publish.Route, error)
	OwnRoute(via *service.Request, own *publish.Entry) publish.Route
	Enter(service.Caller) (publish.Open, error)
	Crashed(cause any) *service.Error
}

// A Config is what the service describes.
type Config struct {
	Gateway   Gateway
	Services  service.Directory
	Inventory func() *inventory.Inventory
	Ranker    *ranking.Ranker
	// Control finds out how the services are doing. With none, their catalogs say.
	Control *control.Client
	// Fault gives what a caller may know of a service's last failure.
	Fault func(c service.Caller, service, failure string, catalog *service.Catalog) (cause, stderr string)
	// Health checks the parts of the process. It may be nil.
	Health func() []service.Check
	// Workers names those that host a service.
	Workers func(service string) []string
	// Discover asks the workers afresh what they offer.
	Discover func(context.Context) error
	// Private are further tools. No door of the gateway shows them, and no job
	// stores them.
	Private []schema.Tool
	// ReadResult is nil if there is no broker to keep results in.
	ReadResult *schema.Tool
	Scripts    ScriptConfig
}

// A Service has in its catalog the tools that are published as any service's are.
// Its [Service.Menu] adds the others, under their bare names.
type Service struct {
	service.Offer
	Config
	published, own schema.Toolbox
	callTool       *publish.Entry
	indexes        indexBuilder
	scripts        *scripts
}

// New makes the service. Close must follow if its menu is shown.
func New(config Config) *Service {
	s := &Service{Config: config}
	s.published.Add(s.describers()...)
	for _, t := range config.Private {
		t.Tool = new(*t.Tool)
		t.Private, t.Secret = true, true
		s.published.Add(t)
	}
	call := schema.Tool{Tool: callDefinition(), Handle: s.call, Prepare: schema.AsSent} // unpack's errors tell a model more
	s.own.Add(schema.Tool{Tool: searchDefinition(nil), Handle: s.search}, call)
	s.callTool = publish.Forwarder(s, call.Tool)
	if config.ReadResult != nil {
		config.ReadResult.Own = true
		s.own.Add(*config.ReadResult)
	}
	s.scripts = newScripts(s)
	s.own.Add(schema.Tool{Tool: s.scripts.entry.Tool, Handle: s.scripts.handle})
	s.Publish(&service.Catalog{State: service.Ready, Kind: service.Builtin, Tools: s.published.Tools()})
	return s
}

// Handle implements [service.Service].
func (s *Service) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	switch t := s.Catalog().Tool(req.Name); {
	case req.Method != service.CallTool:
		return nil, service.Errorf(service.CodeMethodNotFound, "%s has only tools", Name)
	case t != nil && (!t.Private || req.Caller.Operator):
		return s.published.Handle(ctx, req)
	case t == nil && req.Call != nil: // through a door, so not as a job
		return s.own.Handle(ctx, req)
	case req.Name == service.RunScript:
		return s.scripts.resume(ctx, req)
	}
	return nil, service.Unknown("tool", req.Name, nil)
}

// Close ends the scripts, and waits for the search index that is being built, if any.
func (s *Service) Close() error {
	s.scripts.close()
	s.indexes.close()
	return nil
}

// Menu lists the gateway's own tools as the settings say. keeps tells the tools
// whose results may be kept, for read_result.
func (s *Service) Menu(settings inventory.Gateway, keeps func(svc string, t *service.Tool) bool) publish.Menu {
	kept := func(svc string, t *service.Tool) bool { return s.ReadResult != nil && keeps(svc, t) }
	return publish.Menu{
		Portable: settings.Schemas == "portable",
		Model:    s.Ranker.Settings().Model,
		List: func(v *publish.View) []*publish.Entry {
			tools := v.Entries(publish.Tools)
			listed := slices.Clip(tools)
			if searches(v, &settings) {
				listed = s.searchMenu(v, settings.Pinned)
			}
			if runsScripts(v.Scope(), &settings) {
				listed = append(listed, s.scripts.entry)
			}
			if slices.ContainsFunc(tools, func(e *publish.Entry) bool { return kept(e.Service, e.Tool) }) {
				listed = append(listed, publish.Own(s, s.ReadResult.Tool))
			}
			return listed
		},
		StandIn: func(svc string, t *service.Tool) json.RawMessage {
			if kept(svc, t) {
				return json.RawMessage(results.PreviewSchema)
			}
			return nil
		},
	}
}
