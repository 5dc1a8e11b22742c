package guard

import (
	"context"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

type latecomer struct{ service.Offer }

func (*latecomer) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return service.Text("ran"), nil
}

func TestLintFindsAServiceWithAToolsetsName(t *testing.T) {
	inv, services, late := inventory.Default(), new(service.Set), new(latecomer)
	inv.Gateway.Toolsets = map[string]inventory.Toolset{"review": {}}
	late.Publish(&service.Catalog{State: service.Ready})
	services.Put("review", late)
	if found := Lint(inv, services); len(found) != 1 || found[0].Warning || !strings.Contains(found[0].Message, "has the name of a service") {
		t.Errorf("found %v", found)
	}
}
