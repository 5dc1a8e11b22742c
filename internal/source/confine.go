package source

import (
	"fmt"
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
	if box := spec.Sandbox; box.HostsFault != "" && len(box.Read)+len(box.Write) > 0 {
		return nil, fmt.Errorf("sandbox: it cannot tell which secret files to hide until a host file is fixed: %s", box.HostsFault)
	}
	for _, task := range spec.Commands {
		args = slices.Concat(args, task.Run)
	}
	box, err := sandbox.New(*spec.Sandbox, inv.Path+"\x00"+name, args)
	if err != nil {
		return nil, err
	}
	for _, dir := range box.Frozen {
		log.Warn("this folder holds the inventory or a secret, so the sandboxed program cannot add or remove files directly in it: list a subfolder instead", "folder", dir)
	}
	return box, nil
}
