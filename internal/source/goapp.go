package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// An App is a Go app as a service. It offers the app's tools and their prompts.
type App struct {
	service.Offer
	tools   schema.Toolbox
	prompts map[string]service.Handler
	lot     service.Lot
}

// NewApp asks the app for its tools, once. It fails if any of them cannot work.
func NewApp(app tool.App) (*App, error) {
	if app == nil {
		return nil, errors.New("the app is nil")
	}
	tools, err := service.OpenGoTools(app.ListTools())
	if err = errors.Join(service.CheckName(app.Name()), err); err != nil {
		return nil, fmt.Errorf("app %s: %w", app.Name(), err)
	}
	s := &App{prompts: map[string]service.Handler{}}
	s.Account = accountOf(app)
	catalog := &service.Catalog{State: service.Ready, Kind: service.App}
	if guide, ok := app.(interface{ Instructions() string }); ok {
		catalog.Instructions = guide.Instructions()
	}
	for _, t := range tools {
		s.tools.Add(schema.Tool{Tool: t.Spec, Prepare: schema.AsSent, Handle: func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			return s.lot.Handle(ctx, req, t.Run)
		}})
		for _, p := range t.Prompts {
			catalog.Prompts, s.prompts[p.Item.Name] = append(catalog.Prompts, p.Item), p.Get
		}
	}
	catalog.Tools = s.tools.Tools()
	s.Publish(catalog)
	return s, nil
}

// accountOf names the secrets that an app wants the gateway to keep for each user.
func accountOf(a tool.App) *service.Account {
	declares, ok := a.(interface{ UserSecrets() []app.Secret })
	if !ok {
		return nil
	}
	var names []string
	for _, s := range declares.UserSecrets() {
		if s.PerUser && s.Store == nil && s.Name != "" {
			names = append(names, s.Name)
		}
	}
	if names == nil {
		return nil
	}
	return &service.Account{Secrets: names}
}

// Handle calls a tool or renders a prompt.
func (s *App) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Method != service.GetPrompt {
		return s.tools.Handle(ctx, req)
	}
	if get := s.prompts[req.Name]; get != nil {
		return get(ctx, req)
	}
	return nil, service.Unknown("prompt", req.Name, slices.Sorted(maps.Keys(s.prompts)))
}

// Close ends the calls that wait for an answer. The app stays its owner's to close.
func (s *App) Close() error { return s.lot.Close() }
