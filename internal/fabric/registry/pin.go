package registry

import (
	"context"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// A Pin identifies one definition of a tool. The empty Pin fits any.
type Pin string

// PinOf is the same for a tool and for its copy that crossed the broker.
func PinOf(t *service.Tool) Pin { return Pin(wire.Digest(rawjson.Marshal(t.Def))) }

// Offers reports whether a worker has a task, defined as the pin says.
func (r *Registry) Offers(ctx context.Context, w *Worker, svc, task string, pin Pin) bool {
	t, err := r.tool(ctx, w, svc, task)
	return err == nil && (pin == "" || PinOf(t) == pin)
}
