package remote

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// spreadSchema describes the result of a call that ran on every worker.
const spreadSchema = `{"type":"object","description":"The outcome on each worker, by its name.",` +
	`"additionalProperties":{"type":"object","properties":{"result":{},"failed":{"type":"boolean"},` +
	`"errors":{"type":"array","items":{"type":"string"}}},"required":["result","failed","errors"]}}`

// Over is the directory of a gateway: the local services before the remote
// ones, except that a task that says so runs on every worker.
func (d *Directory) Over(local service.Directory) service.Directory {
	s := &spreading{Directory: service.Overlay(local, d), registry: d.registry}
	s.shown.Store(new(sync.Map))
	stop := s.Directory.Watch(func() { s.shown.Store(new(sync.Map)) })
	context.AfterFunc(d.registry.ctx, stop)
	return s
}

type spreading struct {
	service.Directory
	registry *Registry
	// shown maps a service's catalog to the one that stands for it, until
	// something changes.
	shown atomic.Pointer[sync.Map]
}

func (s *spreading) Get(name string) service.Service {
	svc := s.Directory.Get(name)
	if svc == nil {
		return nil
	}
	if own := svc.Catalog(); own.State != service.Starting && s.show(own) == own {
		return svc
	}
	return spread{svc, s}
}

// show gives the tasks that run on every worker the output schema of that.
func (s *spreading) show(own *service.Catalog) *service.Catalog {
	cache := s.shown.Load()
	shown, ok := cache.Load(own)
	if !ok {
		shown, _ = cache.LoadOrStore(own, withSpreadSchemas(own))
	}
	return shown.(*service.Catalog)
}

func withSpreadSchemas(c *service.Catalog) *service.Catalog {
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

type spread struct {
	service.Service
	in *spreading
}

func (s spread) Catalog() *service.Catalog { return s.in.show(s.Service.Catalog()) }

func (s spread) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if t := s.Service.Catalog().Tool(req.Name); req.Method != service.CallTool || t == nil || !t.OnAll {
		return s.Service.Handle(ctx, req)
	}
	r := s.in.registry
	target, err := r.Resolve(ctx, req.Service, req.Name, []string{All})
	if err != nil {
		return nil, err
	}
	// Several workers cannot share one round of questions, or one progress bar.
	each := *req
	each.Capabilities, each.Sink, each.State, each.Answers = nil, nil, "", nil
	results, failed := make(rawjson.Object, len(target.Workers)), false
	for i, o := range r.CallEach(ctx, target.Workers, &each) {
		view := o.View()
		results[i], failed = rawjson.Member{Name: target.Workers[i].Name, Value: rawjson.Marshal(view)}, failed || view.Failed
	}
	reply := service.Structured(results.JSON())
	if failed {
		reply.Result = reply.Result.With("isError", json.RawMessage("true"))
	}
	return reply, nil
}

// An Outcome is how a request ended on one worker.
type Outcome struct {
	Reply *service.Reply `json:"reply,omitempty"`
	Err   *service.Error `json:"error,omitempty"`
}

// NewOutcome pairs what a handler returned.
func NewOutcome(reply *service.Reply, err error) Outcome {
	if err != nil {
		return Outcome{Err: service.AsError(err)}
	}
	return Outcome{Reply: reply}
}

// Failed reports a protocol error or a tool's own.
func (o Outcome) Failed() bool { return o.Err != nil || (o.Reply != nil && o.Reply.Failed()) }

// A View is an outcome in NorFab's terms.
type View struct {
	Result json.RawMessage `json:"result"`
	Failed bool            `json:"failed"`
	Errors []string        `json:"errors"`
}

// View gives a success's value as its result, and a failure's text as its error.
func (o Outcome) View() View {
	view := View{Result: json.RawMessage("null"), Failed: o.Failed(), Errors: []string{}}
	switch {
	case o.Err != nil:
		view.Errors = []string{o.Err.Message}
	case view.Failed:
		view.Errors = []string{o.Reply.Text()}
		if value := o.Reply.Result.Get("structuredContent"); value != nil {
			view.Result = value
		}
	case o.Reply != nil:
		view.Result = o.Reply.Value()
	}
	return view
}

// CallEach runs a request on several workers at once, declining their questions.
func (r *Registry) CallEach(ctx context.Context, workers []*Worker, req *service.Request) []Outcome {
	outcomes := make([]Outcome, len(workers))
	var calls sync.WaitGroup
	for i, w := range workers {
		call := func(ctx context.Context, req *service.Request) (*service.Reply, error) { return r.Call(ctx, w, req) }
		calls.Go(func() { outcomes[i] = NewOutcome(service.Converse(ctx, call, req, service.Decline)) })
	}
	calls.Wait()
	return outcomes
}
