package source

import (
	"errors"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// An App is a Go app as a service.
type App struct{ service.GoService }

// NewApp serves all of an app. It fails if any part of it cannot work.
func NewApp(app tool.App) (*App, error) { return openApp(app, inventory.Service{}) }

// openApp serves the tools that an inventory's entry wants.
func openApp(app tool.App, spec inventory.Service) (*App, error) {
	if app == nil {
		return nil, errors.New("the app is nil")
	}
	wants := func(t *service.Tool) bool { return spec.Wants(inventory.Filter{Names: []string{t.Name}, Tags: t.Tags}) }
	s, err := tool.Wrap(app).(service.GoApp).Serve(service.GoConfig{Account: accountOf(app), Wants: wants})
	if err != nil {
		return nil, err
	}
	return &App{s}, nil
}

// accountOf names the secrets that an app wants the gateway to keep for each user.
func accountOf(a tool.App) *service.Account {
	if wrapped, ok := a.(interface{ Unwrap() tool.App }); ok {
		a = wrapped.Unwrap()
	}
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
