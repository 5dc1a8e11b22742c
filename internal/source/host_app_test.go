package source_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/tool"
)

func TestAnInventorySetsAnAppsTimeoutAndTools(t *testing.T) {
	load := func(services string) (*inventory.Inventory, error) {
		path := filepath.Join(t.TempDir(), "inventory.yaml")
		if err := os.WriteFile(path, []byte("services: {"+services+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		return inventory.Load(path)
	}
	wait := tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}, "", tool.Name("wait"))
	inv, err := load("slow: {app: true, timeout: 1ms, exclude: {tags: [admin]}}")
	if err != nil {
		t.Fatal(err)
	}
	apps := []tool.App{tool.NewApp("slow", wait, wait.With(tool.Name("reset"), tool.Tags("admin")))}
	host, err := source.Start(inv, apps, func(next service.Handler) service.Handler { return next }, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer host.Shutdown(t.Context())
	state := func() string {
		_, err := host.Get("slow").Handle(t.Context(), &service.Request{Method: service.CallTool, Name: "wait"})
		return fmt.Sprint(host.Get("slow").Catalog().ToolNames(), err)
	}
	if got := state(); !strings.HasPrefix(got, "[wait] the call took longer than 1ms") {
		t.Errorf("got %s", got)
	}
	for services, want := range map[string]string{
		"slow: {app: true, timeout: 2ms}":              "[wait reset] the call took longer than 2ms",
		"slwo: {app: true}":                            "Did you mean: slow?",
		"slow: {command: x}":                           "has the name of another service",
		"slow: {app: false}":                           "can only be true",
		"slow: {app: true, args: [x]}":                 "has no meaning beside app",
		"slow: {app: true, auth: {secret: x}}":         "has no meaning beside app",
		"slow: {app: true, exclude: {methods: [GET]}}": "by names or tags",
	} {
		inv, err := load(services)
		if err == nil {
			err = host.Reload(t.Context(), inv, func() error { return nil })
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = state()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", services, got, want)
		}
	}
}

type personalApp struct{ tool.App }

func (personalApp) Instructions() string      { return "Be brief." }
func (personalApp) UserSecrets() []app.Secret { return []app.Secret{{Name: "KEY", PerUser: true}} }

func TestMiddlewareLeavesTheRestOfAnAppAsItIs(t *testing.T) {
	pass := func(next tool.Handler) tool.Handler { return next }
	s, err := source.NewApp(tool.Wrap(personalApp{shop{}}, pass))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if c := s.Catalog(); c.Instructions != "Be brief." || c.Account == nil || len(c.Prompts) != 1 || !c.Tool("count_up").Private {
		t.Errorf("got %+v", c)
	}
	reply, err := s.Handle(t.Context(), &service.Request{Method: service.CallTool, Name: "count_up", Args: []byte(`{"to":"x"}`)})
	if err != nil || reply.Refusal != service.BadArguments {
		t.Errorf("got %+v, %v", reply, err)
	}
}
