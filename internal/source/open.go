package source

import (
	"log/slog"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/command"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/source/graphql"
	"github.com/toolfab/toolfab/internal/source/openapi"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// open makes the service that an entry describes. It returns at once: a kind
// that is slow to start does so in the background.
func open(inv *inventory.Inventory, name string, spec inventory.Service, log *slog.Logger) (service.Service, error) {
	api := webapi.Config{Spec: spec, Limits: inv.Limits, Vault: credential.Vault{StateDir: inv.StateDir, Service: name}, Log: log}
	switch {
	case spec.Tasks != nil:
		return command.New(spec)
	case spec.OpenAPI != "":
		return openapi.Start(api), nil
	case spec.GraphQL != "":
		return graphql.Start(api), nil
	}
	return openUpstream(inv, name, spec, log)
}
