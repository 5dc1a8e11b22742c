package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// Call runs one round of a request. A session-era server's questions go to
// ask, or are declined if that is nil; a stateless server's come back in the
// reply (see [service.Converse]). If the server answers with a task, Call
// follows it. Call never repeats what may have run.
func (c *Client) Call(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
	if req.Method == service.Subscribe {
		return nil, c.subscribe(ctx, req)
	}
	if req.Method == service.CallTool {
		return c.callTool(ctx, req, ask)
	}
	return c.round(ctx, req, ask)
}

func (c *Client) round(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
	result, err := c.call(ctx, req, ask)
	if err != nil && req.Method == service.CallTool && c.mirrorsParams() {
		// The server refused it without running it: it lacked headers that its schema requires.
		if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeHeaderMismatch {
			if _, listErr := c.Tools(ctx); listErr == nil {
				result, err = c.call(ctx, req, ask)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return toReply(result)
}

// Request sends any other method, such as an extension's, and returns its result.
func (c *Client) Request(ctx context.Context, method string, params rawjson.Object) (rawjson.Object, error) {
	return c.roundTrip(ctx, &exchange{method: method, params: params, stateless: c.stateless(), capabilities: c.config.Capabilities})
}

func (c *Client) call(ctx context.Context, req *service.Request, ask service.Ask) (rawjson.Object, error) {
	params, err := callParams(req)
	if err != nil {
		return nil, err
	}
	x := &exchange{
		method: string(req.Method), params: params, meta: req.Meta,
		stateless: c.stateless(), capabilities: req.Capabilities,
		request: req, ask: ask, sink: req.Sink,
	}
	if !x.stateless {
		if req.LogLevel != "" && !c.logging.Load() {
			c.enableLogs(ctx)
		}
		if req.Method == service.CallTool && c.isTaskOnly(ctx, req.Name) {
			return c.sessionTask(ctx, x)
		}
		return c.roundTrip(ctx, x)
	}
	if req.LogLevel != "" {
		x.meta = x.meta.With(MetaLogLevel, rawjson.Quote(req.LogLevel))
	}
	if len(req.Answers) > 0 {
		x.params = x.params.With("inputResponses", req.Answers.JSON())
	}
	if req.State != "" {
		x.params = x.params.With("requestState", rawjson.Quote(req.State))
	}
	if req.Method == service.CallTool {
		x.header = c.paramHeaders(req)
	}
	return c.roundTrip(ctx, x)
}

func callParams(req *service.Request) (rawjson.Object, error) {
	switch req.Method {
	case service.Complete:
		return rawjson.Parse(req.Args)
	case service.ReadResource:
		return rawjson.Object{{Name: "uri", Value: rawjson.Quote(req.Name)}}, nil
	}
	args := req.Args
	if args == nil {
		args = json.RawMessage("{}")
	}
	return rawjson.Object{{Name: "name", Value: rawjson.Quote(req.Name)}, {Name: "arguments", Value: args}}, nil
}

// enableLogs asks for every level, since callers of one session may differ.
func (c *Client) enableLogs(ctx context.Context) {
	if c.Info().Capabilities.Get("logging") != nil {
		brief, cancel := context.WithTimeout(ctx, 2*time.Second) // logs are not worth a call's whole time
		defer cancel()
		if _, err := c.Request(brief, SetLevel, rawjson.Object{{Name: "level", Value: rawjson.Quote("debug")}}); ctx.Err() != nil {
			return
		} else if err != nil {
			c.warn(fmt.Errorf("asking for logs: %w", err))
		}
	}
	c.logging.Store(true)
}

func (c *Client) mirrorsParams() bool { return c.config.URL != "" && c.stateless() }

func (c *Client) paramHeaders(req *service.Request) (header http.Header) {
	params := c.params.Load()
	if params == nil {
		return nil
	}
	for _, p := range (*params)[req.Name] {
		if value, ok := p.Value(req.Args); ok {
			if header == nil {
				header = http.Header{}
			}
			header.Set(p.Header, EncodeHeader(value))
		}
	}
	return header
}

// toReply drops what a result says about the connection. A resultType that
// belongs to an extension stays.
func toReply(result rawjson.Object) (*service.Reply, error) {
	if meta := result.Object("_meta"); meta.Get(MetaServerInfo) != nil {
		result = withMeta(result, meta.Without(MetaServerInfo))
	}
	switch result.Text("resultType") {
	case "complete":
		result = result.Without("resultType")
	case "input_required":
		reply := &service.Reply{State: result.Text("requestState")}
		if raw := result.Get("inputRequests"); raw != nil {
			if err := json.Unmarshal(raw, &reply.Questions); err != nil {
				return nil, service.Errorf(service.CodeInternal, "the server's inputRequests are malformed: %v", err)
			}
		}
		if !reply.NeedsInput() {
			return nil, service.Errorf(service.CodeInternal, "the server asked for input but gave no question or state")
		}
		return reply, nil
	}
	return &service.Reply{Result: result}, nil
}
