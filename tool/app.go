package tool

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/service"
)

// An App is a named set of tools. Only what ListTools returns is exposed.
//
// It may also have any of these methods. The first three are for MCP clients,
// and a [Manager] does not use them.
//
//	Instructions() string      // how to use the tools together
//	ListPrompts() []Prompt
//	ListResources() []Resource
//	Watch(changed func()) (stop func())
//
// An app with Watch calls changed, until stop, whenever its lists have changed.
// They are read again before changed returns, so hold no lock that they need.
type App interface {
	// Name prefixes the tools in a Manager and names the service in a
	// gateway. It consists of letters, digits, _ and -.
	Name() string
	ListTools() []*Tool
}

// NewApp makes an App of tools that need no type of their own.
func NewApp(name string, tools ...*Tool) App { return &plainApp{name, slices.Clone(tools)} }

type plainApp struct {
	name  string
	tools []*Tool
}

func (a *plainApp) Name() string       { return a.name }
func (a *plainApp) ListTools() []*Tool { return slices.Clone(a.tools) }

// Wrap returns the app with middleware round each of its tools, the first
// outermost. All else about the app stays as it is. That is how toolfab.Main
// and toolfab.Start take middleware.
func Wrap(app App, middleware ...Middleware) App {
	switch app := app.(type) {
	case nil:
		return nil
	case *wrappedApp:
		return &wrappedApp{app.App, append(layersOf(middleware), app.layers...)}
	}
	return &wrappedApp{app, layersOf(middleware)}
}

type wrappedApp struct {
	App
	layers []Handler
}

func (w *wrappedApp) ListTools() []*Tool {
	tools := slices.Clone(w.App.ListTools())
	for i, t := range tools {
		tools[i] = t.inside(w.layers)
	}
	return tools
}

func (w *wrappedApp) Watch(changed func()) (stop func()) { return watch(w.App, changed) }

// Unwrap returns the app that has the optional methods.
func (w *wrappedApp) Unwrap() App { return w.App }

func watch(app App, changed func()) (stop func()) {
	if changing, ok := app.(interface{ Watch(func()) func() }); ok {
		return changing.Watch(changed)
	}
	return func() {}
}

// openApp is openTools for an app, whose name it checks too.
func openApp(app App) ([]*parts, error) {
	tools, err := openTools(app.ListTools())
	return tools, errors.Join(service.CheckName(app.Name()), err)
}

// openTools returns the parts of tools, or every reason why they are not a set
// of working tools with distinct names.
func openTools(tools []*Tool) ([]*parts, error) {
	opened := make([]*parts, 0, len(tools))
	seen := make(map[string]bool, len(tools))
	var errs []error
	for i, t := range tools {
		switch {
		case t == nil || t.made == nil:
			errs = append(errs, fmt.Errorf("tool %d of %d is empty: make it with tool.Func", i+1, len(tools)))
		case t.made.err != nil:
			errs = append(errs, t.made.err)
		case seen[t.Name()]:
			errs = append(errs, fmt.Errorf("two tools are named %s: rename one with tool.Name", t.Name()))
		default:
			opened, seen[t.Name()] = append(opened, t.made), true
		}
	}
	return opened, errors.Join(errs...)
}
