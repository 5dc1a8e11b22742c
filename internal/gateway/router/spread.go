package router

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/schema"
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

// fanOut lists the sites of a call that runs on all: those that are expected or
// that its approver was told of too, though they are away.
func (s routed) fanOut(ctx context.Context, req *service.Request) (registry.Sites, error) {
	workers := s.router.registry
	if _, err := workers.Resolve(ctx, req.Service, req.Name, []string{registry.All}); err != nil {
		return nil, err
	}
	sites := workers.Sites(ctx, req.Service).Among(req.Call.Workers)
	for _, name := range req.Call.Workers {
		if !slices.Contains(sites.Names(), name) {
			sites = append(sites, registry.Site{Name: name, Away: "worker " + name + " is away"})
		}
	}
	// A worker that lacks the tool says so itself.
	lacking := slices.DeleteFunc(sites.Present(), func(site registry.Site) bool { return site.Catalog.Tool(req.Name) != nil })
	sites, err := s.accepting(sites, req)
	if s.varies(req) {
		sites = append(sites, lacking...)
	}
	return sites, err
}

// spread runs a call on every worker. It has failed if it failed on any.
func (s routed) spread(ctx context.Context, req *service.Request) (*service.Reply, error) {
	r := s.router
	sites, err := s.fanOut(ctx, req)
	if err != nil {
		return refusal(req, err)
	}
	ctx, cancel := withTimeout(ctx, req.Service, r.registry.Hosts(req.Service)...)
	defer cancel()
	// Several workers cannot share one round of questions, or one progress bar.
	each := *req
	each.Capabilities, each.Sink, each.State, each.Answers = nil, nil, "", nil
	views := make([]registry.View, len(sites))
	var calls sync.WaitGroup
	for i, site := range sites {
		calls.Go(func() { views[i] = r.spreadTo(ctx, site, &each).View() })
	}
	calls.Wait()
	results, failed := make(rawjson.Object, len(views)), false
	for i, view := range views {
		results[i], failed = rawjson.Member{Name: sites[i].Name, Value: rawjson.Marshal(view)}, failed || view.Failed
	}
	reply := service.Structured(results.JSON())
	if failed {
		reply.Result = reply.Result.With("isError", json.RawMessage("true"))
	}
	return reply, nil
}

func (r *Router) spreadTo(ctx context.Context, site registry.Site, req *service.Request) registry.Outcome {
	w := site.Worker
	if w == nil {
		return registry.Outcome{Err: service.Errorf(service.CodeUnavailable, "%s, so the task did not run there", site.Away)}
	}
	if req.Call.Exact {
		t, err := r.registry.Tool(ctx, w, req.Service, req.Name)
		if err != nil || !t.OnAll || !schema.Covers(req.Call.Tool.Def, spreadTool(*t).Def) {
			return registry.Outcome{Err: service.Errorf(service.CodeRefused, "worker %s does not offer %s as toolfab.lock defines it, so it did not run there", w.Name, req.Name)}
		}
	}
	return r.registry.CallEach(ctx, []*registry.Worker{w}, req)[0]
}
