package mcp

import (
	"context"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// isTaskOnly lists the tools of a server that has tasks, if nobody has since
// they last changed: a caller's own session is used for nothing but calls.
func (c *Client) isTaskOnly(ctx context.Context, name string) bool {
	if c.taskOnly.Load() == nil && c.info.Load().Capabilities.Get("tasks") != nil {
		_, _ = c.Tools(ctx) // the server then judges a plain call
	}
	tools := c.taskOnly.Load()
	return tools != nil && (*tools)[name]
}

// sessionTask calls a tool that runs only as a task of revision 2025-11-25.
// There one request waits for the result, and carries the questions meanwhile.
func (c *Client) sessionTask(ctx context.Context, x *exchange) (rawjson.Object, error) {
	x.params = x.params.With("task", json.RawMessage("{}"))
	created, err := c.roundTrip(ctx, x)
	id := created.Object("task").Get("taskId")
	if err != nil || id == nil {
		return created, err
	}
	params := rawjson.Object{{Name: "taskId", Value: id}}
	defer c.cancelIfLeft(ctx, params, nil)
	result, err := c.roundTrip(ctx, &exchange{method: "tasks/result", params: params, request: x.request, ask: x.ask, sink: x.sink})
	if err != nil && isAway(err) {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "lost track of the server's task, whose outcome is unknown: %v", err)
	}
	return withMeta(result, result.Object("_meta").Without("io.modelcontextprotocol/related-task")), err
}
