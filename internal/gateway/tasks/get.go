package tasks

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A task is polled at a tenth of its age, within these bounds.
const minPoll, maxPoll = 100 * time.Millisecond, 5 * time.Second

// describe is the fields that a task of any status has.
func (t *Tasks) describe(job *jobs.Job, status, message string) rawjson.Object {
	stamp := func(at time.Time) []byte { return rawjson.Quote(at.UTC().Format("2006-01-02T15:04:05.000Z")) }
	task := rawjson.Object{
		{Name: "taskId", Value: rawjson.Quote(job.ID)},
		{Name: "status", Value: rawjson.Quote(status)},
		{Name: "createdAt", Value: stamp(job.Created)},
		{Name: "lastUpdatedAt", Value: stamp(job.Updated)},
		{Name: "ttlMs", Value: rawjson.Marshal(t.Inventory().Jobs.Keep.Milliseconds())},
		{Name: "pollIntervalMs", Value: rawjson.Marshal(min(max(time.Since(job.Created)/10, minPoll), maxPoll).Milliseconds())},
	}
	if message != "" {
		task = task.With("statusMessage", rawjson.Quote(message))
	}
	return task
}

// Get returns one of the caller's tasks. All that it has from the tool passes
// the result guardrails that are in force now.
func (t *Tasks) Get(ctx context.Context, c service.Caller, id string) (rawjson.Object, error) {
	job, n, err := t.own(ctx, c, id)
	if err != nil {
		return nil, err
	}
	if !t.Guard.Allows(c, job.Service, job.Task) {
		return nil, errUnknown
	}
	if job.Status == jobs.InputRequired || job.Status == jobs.Completed || job.Status == jobs.Failed {
		if job, err = t.Jobs.Get(ctx, id); err != nil {
			return nil, orUnknown(err)
		}
	}
	d := delivery{t, job, n, service.Request{Method: service.CallTool, Service: job.Service, Name: job.Task, Caller: c, Call: &service.Call{ID: id}}}
	switch job.Status {
	case jobs.Held:
		t.watchApproval(id)
		return t.describe(job, mcp.TaskWorking, n.Waiting), nil
	case jobs.Cancelled:
		return t.describe(job, mcp.TaskCancelled, ""), nil
	case jobs.InputRequired:
		return d.questions(ctx)
	case jobs.Completed, jobs.Failed:
		return d.outcome(ctx), nil
	}
	return t.describe(job, mcp.TaskWorking, d.progress(ctx)), nil
}

// A delivery is one look at a task.
type delivery struct {
	*Tasks
	job  *jobs.Job
	note note
	req  service.Request
}

func (d delivery) guarded(ctx context.Context, stored service.Handler) (*service.Reply, error) {
	return d.Guard.FilterStored(ctx, &d.req, d.note.Rules, true, stored)
}

func (d delivery) outcome(ctx context.Context) rawjson.Object {
	reply, err := d.guarded(ctx, outcomeOf(d.job))
	if err != nil {
		failure := service.AsError(err)
		return d.describe(d.job, mcp.TaskFailed, failure.Message).With("error", rawjson.Marshal(failure))
	}
	result := d.note.Shape.Wrap(reply.Result, true).With("resultType", rawjson.Quote("complete"))
	return d.describe(d.job, mcp.TaskCompleted, "").With("result", result.JSON())
}

// questions ends a task whose question is withheld, since nobody could answer it.
func (d delivery) questions(ctx context.Context) (rawjson.Object, error) {
	reply, err := d.guarded(ctx, func(context.Context, *service.Request) (*service.Reply, error) {
		return &service.Reply{Questions: questionsOf(d.job)}, nil
	})
	switch {
	case err != nil:
		return nil, err
	case !reply.NeedsInput():
		return d.describe(d.job, mcp.TaskCancelled, reply.Text()), d.Cancel(ctx, d.req.Caller, d.job.ID)
	}
	return d.describe(d.job, mcp.TaskInputRequired, "").With("inputRequests", rawjson.Marshal(reply.Questions)), nil
}

// progress words the tool's last report, as a task has no notices.
func (d delivery) progress(ctx context.Context) (message string) {
	if d.job.Status == jobs.Queued {
		return "Waiting for a worker"
	}
	notice, err := d.Jobs.LastNotice(ctx, d.job.ID)
	if err != nil {
		notice = service.Notice{Method: service.Progress, Params: d.note.Progress}
	}
	if notice.Method != service.Progress || notice.Params == nil {
		return ""
	}
	d.req.Sink = func(n service.Notice) {
		count := string(n.Params.Get("progress"))
		if total := n.Params.Get("total"); !rawjson.IsNull(total) {
			count += "/" + string(total)
		}
		message = strings.TrimSpace(fmt.Sprintf("%s (%s)", n.Params.Text("message"), count))
	}
	_, _ = d.guarded(ctx, func(_ context.Context, req *service.Request) (*service.Reply, error) { // a failure leaves no message
		req.Notify(notice)
		return &service.Reply{}, nil
	})
	return message
}
