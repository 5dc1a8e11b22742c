package tool

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"reflect"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/service"
)

// A Call is a request to run a tool, as [Middleware] sees it.
type Call struct {
	// App is the name of the tool's app, or "" if it was added alone.
	App  string
	Tool *Tool
	// Args is what the caller sent, or nil for none. It has not been checked,
	// and from a model it need not even be JSON.
	Args json.RawMessage

	rest []Handler // the layers that it has yet to pass
	end  *callEnd
}

// A Handler answers a call. Its results mean what those of [Manager.Call] do.
type Handler func(context.Context, Call) (*Result, error)

// A Middleware runs round tool calls, before their arguments are checked. It may
// pass the call on with other Args or a derived context, change the result, or
// answer by itself. An error or a panic in it counts as one in the tool.
//
// Give it to [Manager.Use], [Wrap] or package server, or as an [Option] to one
// tool. It is applied once there, and its Handler runs concurrently.
type Middleware func(next Handler) Handler

func (m Middleware) apply(c *config) { c.middleware = append(c.middleware, m) }

// layersOf applies each middleware once, so that a state it makes is shared by all the tools.
func layersOf(middleware []Middleware) (layers []Handler) {
	for _, m := range middleware {
		if m != nil {
			layers = append(layers, m(proceed))
		}
	}
	return layers
}

// proceed is the next Handler of every middleware.
func proceed(ctx context.Context, c Call) (*Result, error) {
	switch {
	case c.end == nil:
		return nil, errors.New("a middleware must pass on the tool.Call that it was given")
	case len(c.rest) == 0:
		return c.end.call(ctx, c.Args)
	}
	layer := c.rest[0]
	c.rest = c.rest[1:]
	return layer(ctx, c)
}

// A callEnd runs the tool at the end of the layers.
type callEnd struct {
	req *service.Request
	run service.Blocking
	// last is the tool's own answer, which holds more than a Result can.
	last atomic.Pointer[outcome]
}

type outcome struct {
	reply *service.Reply
	// err is the tool's error, and shown the form in which middleware got it.
	err, shown error
}

func (e *callEnd) call(ctx context.Context, args json.RawMessage) (*Result, error) {
	req, s := *e.req, scopeOf(ctx)
	req.Args, req.Caller, req.Sink = args, s.caller, s.sink
	reply, err := e.run(ctx, &req, s.ask)
	result, shown := export(ctx, reply, err)
	e.last.Store(&outcome{reply, err, shown})
	return result, shown
}

// reply turns what the middleware returned into a reply: the tool's own, if that is unchanged.
func (e *callEnd) reply(ctx context.Context, result *Result, err error) (*service.Reply, error) {
	last := e.last.Load()
	switch {
	case err != nil && last != nil && last.err != nil && errors.Is(last.shown, err):
		return nil, last.err
	case err != nil:
		return failure(ctx, err)
	}
	if last == nil || last.reply == nil || result == nil {
		return encode(e.req.Name, result), nil
	}
	if own, _ := toResult(last.reply); reflect.DeepEqual(own, result) {
		return last.reply, nil
	}
	reply := encode(e.req.Name, result)
	if result.IsError {
		reply.Refusal = last.reply.Refusal
	}
	return reply, nil
}

// through runs a call inside the outer layers and the tool's own.
func (p *parts) through(ctx context.Context, outer []Handler, req *service.Request, ask service.Ask, run service.Blocking) (reply *service.Reply, err error) {
	if len(outer)+len(p.layers) == 0 {
		return run(ctx, req, ask)
	}
	defer survive(ctx, req, &reply, &err)
	ctx, done := within(ctx, req, ask)
	defer done()
	end := &callEnd{req: new(*req), run: run}
	result, err := proceed(ctx, Call{req.Service, &Tool{p}, slices.Clone(req.Args), slices.Concat(outer, p.layers), end})
	return end.reply(ctx, result, err)
}

// survive, when deferred, answers a request whose code panicked.
func survive(ctx context.Context, req *service.Request, reply **service.Reply, err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	slog.ErrorContext(ctx, "tool panicked", "tool", req.Name, "cause", cause, "stack", string(debug.Stack()))
	if req.Method == service.CallTool {
		*reply, *err = service.Failure("%s panicked: %v", req.Name, cause), nil
	} else {
		*reply, *err = nil, service.Errorf(service.CodeInternal, "%s panicked: %v", req.Name, cause)
	}
}
