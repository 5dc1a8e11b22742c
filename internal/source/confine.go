package source

import (
	"log/slog"
	"slices"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/source/sandbox"
)

// confine returns what starts a service's programs in its sandbox, or nil if it
// has none. An MCP server has args.
func confine(inv *inventory.Inventory, name string, spec inventory.Service, args []string, log *slog.Logger) (proc.Launcher, error) {
	if spec.Sandbox == nil {
		return nil, nil
	}
	for _, task := range spec.Commands {
		args = slices.Concat(args, task.Run)
	}
	box, err := sandbox.New(*spec.Sandbox, inv.Path+"\x00"+name, args)
	if err != nil {
		return nil, err
	}
	for _, dir := range box.Frozen {
		log.Warn("the sandbox cannot add or remove files directly in a folder that leads to the gateway's own: list a folder inside it", "folder", dir)
	}
	return box, nil
}
