package router

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// spreadSchema describes the result of a call that ran on every worker.
const spreadSchema = `{"type":"object","description":"The outcome on each worker, by its name.",` +
	`"additionalProperties":{"type":"object","properties":{"result":{},"failed":{"type":"boolean"},` +
	`"errors":{"type":"array","items":{"type":"string"}}},"required":["result","failed","errors"]}}`

// Published is a catalog as a gateway has it: the tools that run on every
// worker have the output schema of that.
func Published(c *service.Catalog) *service.Catalog {
	if !slices.ContainsFunc(c.Tools, func(t *service.Tool) bool { return t.OnAll }) {
		return c
	}
	shown := new(service.Catalog)
	_ = json.Unmarshal(rawjson.Marshal(c), shown) // a deep copy, as the broker makes one
	for i, t := range shown.Tools {
		if t.OnAll {
			shown.Tools[i] = spreadTool(*t)
		}
	}
	return shown
}

func spreadTool(t service.Tool) *service.Tool {
	t.Def = t.Def.With("outputSchema", json.RawMessage(spreadSchema))
	t.Tasks = service.TasksForbidden // an MCP task has one worker's result
	return &t
}

// spread runs a call on every worker. It has failed if it failed on any.
func (r *Router) spread(ctx context.Context, req *service.Request) (*service.Reply, error) {
	target, err := r.registry.Resolve(ctx, req.Service, req.Name, []string{registry.All})
	if err != nil {
		return nil, err
	}
	ctx, cancel := withTimeout(ctx, req.Service, target.Workers...)
	defer cancel()
	// Several workers cannot share one round of questions, or one progress bar.
	each := *req
	each.Capabilities, each.Sink, each.State, each.Answers = nil, nil, "", nil
	views := make([]registry.View, len(target.Workers))
	var calls sync.WaitGroup
	for i, w := range target.Workers {
		calls.Go(func() { views[i] = r.spreadTo(ctx, w, &each).View() })
	}
	calls.Wait()
	results, failed := make(rawjson.Object, len(views)), false
	for i, view := range views {
		results[i], failed = rawjson.Member{Name: target.Workers[i].Name, Value: rawjson.Marshal(view)}, failed || view.Failed
	}
	reply := service.Structured(results.JSON())
	if failed {
		reply.Result = reply.Result.With("isError", json.RawMessage("true"))
	}
	return reply, nil
}

func (r *Router) spreadTo(ctx context.Context, w *registry.Worker, req *service.Request) registry.Outcome {
	if req.Call.Exact {
		t, err := r.registry.Tool(ctx, w, req.Service, req.Name)
		if err != nil || !t.OnAll || registry.DigestOf(spreadTool(*t)) != registry.DigestOf(req.Call.Tool) {
			return registry.Outcome{Err: service.Errorf(service.CodeRefused, "worker %s does not offer %s as toolfab.lock defines it, so it did not run there", w.Name, req.Name)}
		}
	}
	return r.registry.CallEach(ctx, []*registry.Worker{w}, req)[0]
}
