package mcpdoor

import (
	"context"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// call runs a tool, gets a prompt or reads a resource.
func (d *Door) call(ctx context.Context, x *exchange, kind publish.Kind, key string) (rawjson.Object, error) {
	req, err := x.request()
	if err != nil {
		return nil, err
	}
	route, err := d.route(ctx, x, kind, x.Body, key)
	if err != nil {
		return nil, err
	}
	if kind == publish.Tools && x.stateless() && x.header != nil && route.Visible() {
		for _, p := range route.Entry.Params() {
			if !p.Agrees(x.header, req.Args) {
				return nil, mismatch(p.Header)
			}
		}
	}
	// Nobody can collect an answer once its connection has gone, and a read is safe to cut short.
	if x.connection != nil && (kind != publish.Tools || (route.Entry.Tool != nil && route.Entry.Tool.ReadOnly())) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(x.connection, cancel)()
	}
	return x.run(ctx, kind, route, req)
}

func (x *exchange) run(ctx context.Context, kind publish.Kind, route publish.Route, req *service.Request) (_ rawjson.Object, err error) {
	var reply *service.Reply
	if x.stateless() {
		reply, err = route.Handle(ctx, req)
	} else {
		reply, err = service.Converse(ctx, route.Handle, req, x.ask)
	}
	if err != nil && x.stateless() {
		reply, err = mcp.BridgeVisits(req, err)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Task != nil:
		return reply.Task.With("resultType", rawjson.Quote("task")), nil
	case reply.NeedsInput():
		result, err := inputRequired(req, reply)
		if err != nil && reply.Parked {
			req.State = reply.State
			service.Dismiss(ctx, route.Handle, *req)
		}
		return result, err
	case kind == publish.Resources && (x.stateless() || reply.Result.Get("cacheScope") != nil):
		return x.cacheable(reply.Result), nil
	}
	return reply.Result, nil
}

func (d *Door) route(ctx context.Context, x *exchange, kind publish.Kind, params rawjson.Object, key string) (publish.Route, error) {
	name := params.Text(key)
	if name == "" {
		return publish.Route{}, service.Errorf(service.CodeInvalidParams, "%s needs a %s", x.Method, key)
	}
	return d.publisher.Route(ctx, x.scope, x.caller, kind, name)
}

// request builds what the service sees. Nothing else of the client's goes on.
func (x *exchange) request() (*service.Request, error) {
	req := &service.Request{
		Method: service.Method(x.Method), Caller: x.caller, Memory: x.open.Memory,
		Door:         service.Door{MCP: true, Stateless: x.stateless(), TakesTask: x.Method == string(service.CallTool) && x.takesTasks()},
		Capabilities: x.capabilities, LogLevel: x.logLevel, Sink: x.relay,
		Meta: x.meta.Without(mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClientInfo, mcp.MetaLogLevel),
	}
	if parent := x.header.Get("Traceparent"); parent != "" && req.Meta.Get("traceparent") == nil {
		req.Meta = req.Meta.With("traceparent", rawjson.Quote(parent))
	}
	if args := x.Body.Get("arguments"); !rawjson.IsNull(args) {
		req.Args = args
		if !rawjson.IsObject(args) {
			return nil, service.Errorf(service.CodeInvalidParams, "arguments must be an object")
		}
	}
	if !x.stateless() {
		return req, nil
	}
	if answers := x.Body.Get("inputResponses"); !rawjson.IsNull(answers) {
		if req.Answers = x.Body.Object("inputResponses"); req.Answers == nil {
			return nil, service.Errorf(service.CodeInvalidParams, "inputResponses must be an object")
		}
	}
	if state := x.Body.Get("requestState"); !rawjson.IsNull(state) {
		var isText bool
		if req.State, isText = rawjson.Unquote(state); !isText {
			return nil, service.Errorf(service.CodeInvalidParams, "requestState must be a string")
		}
	}
	return req, nil
}

// relay sends the client the notices that it asked for.
func (x *exchange) relay(n service.Notice) {
	switch n.Method {
	case service.Progress:
		token := x.meta.Get(mcp.MetaProgress)
		if rawjson.IsNull(token) {
			return
		}
		n.Params = n.Params.With(mcp.MetaProgress, token)
	case service.Log:
		if (x.stateless() && x.logLevel == "") || mcp.Severity(n.Params.Text("level")) < mcp.Severity(x.logLevel) {
			return
		}
	}
	x.send(&mcp.Message{Method: n.Method, Body: n.Params})
}

func inputRequired(req *service.Request, reply *service.Reply) (rawjson.Object, error) {
	result := rawjson.Object{{Name: "resultType", Value: rawjson.Quote("input_required")}}
	for _, q := range reply.Questions {
		if needed := q.Needs(req.Capabilities); needed != nil {
			return nil, missingCapability(needed)
		}
	}
	if len(reply.Questions) > 0 {
		result = result.With("inputRequests", rawjson.Marshal(reply.Questions))
	}
	if reply.State != "" {
		result = result.With("requestState", rawjson.Quote(reply.State))
	}
	return result, nil
}

func missingCapability(needed json.RawMessage) *service.Error {
	err := service.Errorf(service.CodeMissingCapability, "the call needs a client with the capabilities %s", needed)
	err.Data = rawjson.Object{{Name: "requiredCapabilities", Value: needed}}.JSON()
	return err
}

// complete suggests values for an argument of a prompt or a template.
func (d *Door) complete(ctx context.Context, x *exchange) (rawjson.Object, error) {
	req, err := x.request()
	if err != nil {
		return nil, err
	}
	ref, kind, key := x.Body.Object("ref"), publish.Prompts, "name"
	if ref.Text("type") == "ref/resource" {
		kind, key = publish.Templates, "uri"
	}
	route, err := d.route(ctx, x, kind, ref, key)
	if err != nil {
		return nil, err
	}
	if route.Visible() && !route.Catalog().Completes {
		return rawjson.Object{{Name: "completion", Value: json.RawMessage(`{"values":[]}`)}}, nil
	}
	req.Args = x.Body.Without("_meta").With("ref", ref.With(key, rawjson.Quote(route.Entry.OwnName)).JSON()).JSON()
	reply, err := service.Converse(ctx, route.Handle, req, service.Decline)
	if err != nil {
		return nil, err
	}
	return reply.Result, nil
}
