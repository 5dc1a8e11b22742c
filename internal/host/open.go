package host

import (
	"log/slog"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/command"
)

// open makes the service that an entry describes. It returns at once: a kind
// that is slow to start does so in the background.
func open(inv *inventory.Inventory, name string, spec inventory.Service, log *slog.Logger) (service.Service, error) {
	if spec.Tasks != nil {
		return command.New(spec)
	}
	return openUpstream(inv, name, spec, log)
}
