package registry

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// spreadSchema describes the result of a call that ran on every worker.
const spreadSchema = `{"type":"object","description":"The outcome on each worker, by its name.",` +
	`"additionalProperties":{"type":"object","properties":{"result":{},"failed":{"type":"boolean"},` +
	`"errors":{"type":"array","items":{"type":"string"}}},"required":["result","failed","errors"]}}`

// Published is a catalog as a gateway has it: the tasks that run on every
// worker have the output schema of that.
func Published(c *service.Catalog) *service.Catalog {
	if !slices.ContainsFunc(c.Tools, func(t *service.Tool) bool { return t.OnAll }) {
		return c
	}
	shown := new(service.Catalog)
	_ = json.Unmarshal(rawjson.Marshal(c), shown) // a deep copy, as the broker makes one
	for _, t := range shown.Tools {
		if t.OnAll {
			t.Def = t.Def.With("outputSchema", json.RawMessage(spreadSchema))
			t.Tasks = service.TasksForbidden // an MCP task has one worker's result
		}
	}
	return shown
}

// spread runs a call on every worker. It has failed if it failed on any.
func (r *Registry) spread(ctx context.Context, req *service.Request, t *service.Tool) (*service.Reply, error) {
	target, err := r.Resolve(ctx, req.Service, req.Name, []string{All})
	if err != nil {
		return nil, err
	}
	ctx, cancel := withTimeout(ctx, req.Service, target.Workers...)
	defer cancel()
	// Several workers cannot share one round of questions, or one progress bar.
	each := *req
	each.Capabilities, each.Sink, each.State, each.Answers = nil, nil, "", nil
	outcomes := eachOf(target.Workers, func(w *Worker) (*service.Reply, error) {
		if req.Pinned && !r.Offers(ctx, w, req.Service, req.Name, PinOf(t)) {
			return nil, service.Errorf(service.CodeRefused, "worker %s does not offer %s as toolfab.lock defines it, so it did not run there", w.Name, req.Name)
		}
		return r.converse(ctx, w, &each)
	})
	results, failed := make(rawjson.Object, len(target.Workers)), false
	for i, o := range outcomes {
		view := o.View()
		results[i], failed = rawjson.Member{Name: target.Workers[i].Name, Value: rawjson.Marshal(view)}, failed || view.Failed
	}
	reply := service.Structured(results.JSON())
	if failed {
		reply.Result = reply.Result.With("isError", json.RawMessage("true"))
	}
	return reply, nil
}
