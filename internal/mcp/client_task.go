package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// A server's poll interval is held within these, and is defaultPoll if it gives none.
	minPoll, defaultPoll, maxPoll = 20 * time.Millisecond, time.Second, time.Minute
	// outage is how long a task's server may be unreachable, as when it restarts.
	outage = time.Minute
)

// A round's state names the task that asked. A server's own state is escaped
// if it looks like that, as one from another Toolfab client does.
const (
	stateMark    = "~"
	taskState    = stateMark + "t"
	escapedState = stateMark + "s"
)

// callTool is a round of a tool call, which lasts through any task that the
// server makes of it. The task's questions end the round as a call's do.
func (c *Client) callTool(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
	if id, ok := strings.CutPrefix(req.State, taskState); ok {
		return c.follow(ctx, req, id, 0)
	}
	if state, ok := strings.CutPrefix(req.State, escapedState); ok {
		req = new(*req)
		req.State = state
	}
	reply, err := c.round(ctx, req, ask)
	if err != nil && wantsTasks(err) && !HasTasks(req.Capabilities) {
		req = new(*req)
		req.Capabilities = WithTasks(req.Capabilities)
		reply, err = c.round(ctx, req, ask)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Result.Text("resultType") == "task":
		unanswered := *req
		unanswered.Answers = nil
		return c.follow(ctx, &unanswered, reply.Result.Text("taskId"), minPoll)
	case strings.HasPrefix(reply.State, stateMark):
		reply.State = escapedState + reply.State
	}
	return reply, nil
}

// wantsTasks reports whether a server refused a call, without running it,
// because the client did not declare the Tasks extension.
func wantsTasks(err error) bool {
	rpc, ok := errors.AsType[*service.Error](err)
	if !ok || rpc.Code != service.CodeMissingCapability {
		return false
	}
	data, _ := rawjson.Parse(rpc.Data)
	return HasTasks(data.Get("requiredCapabilities"))
}

// follow sends a task the request's answers, and polls until it ends or asks.
// It cancels the task if the context ends first, or if no answer will come.
func (c *Client) follow(ctx context.Context, req *service.Request, id string, wait time.Duration) (*service.Reply, error) {
	params := rawjson.Object{{Name: "taskId", Value: rawjson.Quote(id)}}
	capabilities := WithTasks(req.Capabilities)
	if err := whyUnanswered(req.Answers); err != nil {
		c.cancelTask(ctx, params, capabilities)
		return nil, err
	}
	defer c.cancelIfAbandoned(ctx, params, capabilities)
	if len(req.Answers) > 0 {
		if _, err := c.retryTaskRequest(ctx, UpdateTask, params.With("inputResponses", req.Answers.JSON()), capabilities); err != nil {
			return nil, err
		}
	}
	for said, reports := "", 0; service.Sleep(ctx, wait) == nil; {
		task, err := c.retryTaskRequest(ctx, GetTask, params, capabilities)
		if err != nil {
			return nil, err
		}
		if reply, err := outcomeOf(task, id, req.Answers); reply != nil || err != nil {
			return reply, err
		}
		if message := task.Text("statusMessage"); message != said && message != "" && req.Meta.Get(MetaProgress) != nil {
			said, reports = message, reports+1
			req.Notify(service.NewProgress(float64(reports), 0, message))
		}
		wait = pollInterval(task)
	}
	return nil, context.Cause(ctx)
}

// whyUnanswered is nil for answers that a task can take.
func whyUnanswered(answers rawjson.Object) error {
	if answers.Get(service.AnswerAbandoned) != nil {
		return context.Canceled
	}
	if failure := new(service.Error); json.Unmarshal(answers.Get(service.AnswerFailed), failure) == nil {
		return failure
	}
	return nil
}

// outcomeOf is nil while a task works. A server may go on showing a question
// for a while after its answer.
func outcomeOf(task rawjson.Object, id string, answered rawjson.Object) (*service.Reply, error) {
	switch status := task.Text("status"); {
	case status == TaskWorking:
		return nil, nil
	case status == TaskInputRequired:
		reply := &service.Reply{State: taskState + id, Parked: true}
		if err := json.Unmarshal(task.Get("inputRequests"), &reply.Questions); err != nil {
			return nil, service.Errorf(service.CodeInternal, "the task's inputRequests are malformed: %v", err)
		}
		for _, answer := range answered {
			delete(reply.Questions, answer.Name)
		}
		if len(reply.Questions) == 0 {
			return nil, nil
		}
		return reply, nil
	case status == TaskCompleted && rawjson.IsObject(task.Get("result")):
		return toReply(task.Object("result"))
	case status == TaskFailed:
		failure := service.Errorf(service.CodeInternal, "the server's task failed")
		_ = json.Unmarshal(task.Get("error"), failure) // what it leaves out stays as above
		return nil, failure
	case status == TaskCancelled:
		return nil, service.Errorf(service.CodeInternal, "%s", strings.TrimSuffix("the server's task was cancelled: "+task.Text("statusMessage"), ": "))
	default:
		return nil, service.Errorf(service.CodeInternal, "the server's task has the status %.40q and no result", status)
	}
}

// retryTaskRequest repeats a request about a task while its server is
// unreachable. All of them are idempotent. The task has begun, so no
// error may say that nothing ran.
func (c *Client) retryTaskRequest(ctx context.Context, method string, params rawjson.Object, capabilities json.RawMessage) (rawjson.Object, error) {
	for began := time.Now(); ; {
		result, err := c.roundTrip(ctx, &exchange{method: method, params: params, stateless: true, capabilities: capabilities})
		switch {
		case err == nil || ctx.Err() != nil:
			return result, err
		case isUnreachable(err) && (c.Err() != nil || time.Since(began) > outage):
			return nil, service.Errorf(service.CodeOutcomeUnknown, "lost track of the server's task, whose outcome is unknown: %v", err)
		case !isUnreachable(err):
			return nil, fmt.Errorf("%s: %v", method, err) //nolint:errorlint // a cause such as a sign-in would have the call made again
		case service.Sleep(ctx, defaultPoll/4) != nil:
			return nil, context.Cause(ctx)
		}
	}
}

func isUnreachable(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code >= http.StatusInternalServerError
	}
	code := service.AsError(err).Code
	return code == service.CodeUnavailable || code == service.CodeOutcomeUnknown
}

func (c *Client) cancelIfAbandoned(ctx context.Context, params rawjson.Object, capabilities json.RawMessage) {
	if ctx.Err() != nil {
		c.cancelTask(ctx, params, capabilities)
	}
}

func (c *Client) cancelTask(ctx context.Context, params rawjson.Object, capabilities json.RawMessage) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer stop()
	_, _ = c.roundTrip(ctx, &exchange{method: CancelTask, params: params, stateless: c.stateless(), capabilities: capabilities}) // else it expires
}

func pollInterval(task rawjson.Object) time.Duration {
	ms, err := strconv.ParseFloat(string(task.Get("pollIntervalMs")), 64)
	if err != nil {
		return defaultPoll
	}
	return max(time.Duration(min(max(ms, 0), float64(maxPoll.Milliseconds())))*time.Millisecond, minPoll)
}

// isTaskOnly reports whether a tool runs only as a task. It lists the tools first
// if that has not been done since they changed, as in a session used only for calls.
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
	defer c.cancelIfAbandoned(ctx, params, nil)
	result, err := c.roundTrip(ctx, &exchange{method: "tasks/result", params: params, request: x.request, ask: x.ask, sink: x.sink})
	if err != nil && isUnreachable(err) {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "lost track of the server's task, whose outcome is unknown: %v", err)
	}
	return withMeta(result, result.Object("_meta").Without("io.modelcontextprotocol/related-task")), err
}
