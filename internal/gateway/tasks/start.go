package tasks

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// opening is how long a call to a required tool waits for it to ask something.
	opening = time.Second
	// openingState starts the state of that round. A service's starts with its
	// worker and a slash.
	openingState = "/task/"
	// storeTime bounds a write that must finish though the caller has left.
	storeTime = 10 * time.Second
	// maxProgress bounds the report that a note holds.
	maxProgress = 1 << 10
)

// Run is the [service.Middleware] for behind the guards. It makes a task of a
// call whose tool says that it is slow, or that turns out so.
func (t *Tasks) Run(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if !req.TakesTask {
			return next(ctx, req)
		}
		if id, ok := strings.CutPrefix(req.State, openingState); ok {
			return t.answerOpening(ctx, req, id)
		}
		catalog, tool := t.find(req)
		switch support := t.support(req.Service, tool); {
		case support == service.TasksForbidden:
			return next(ctx, req)
		case support == "" || req.State != "":
			return t.runUntilSlow(ctx, req, next, catalog, tool)
		default:
			return t.runAsJob(ctx, req, catalog, tool, support == service.TasksRequired)
		}
	}
}

// order gives a task the time that a call has.
func (t *Tasks) order(id string, req *service.Request, tool *service.Tool, n note) jobs.Order {
	order := jobs.Order{
		ID: id, Request: *req, Owner: req.Caller.User, Note: rawjson.Marshal(n),
		Timeout: registry.Timeout(req.Service, t.Jobs.Registry().Workers()...),
	}
	if req.Pinned {
		order.Pinned = tool
	}
	return order
}

// submit leaves no job behind for a caller who will never learn its id.
func (t *Tasks) submit(ctx context.Context, order jobs.Order) error {
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTime)
	defer cancel()
	stored, err := t.reserve(storing, order.Owner)
	if err != nil {
		return err
	}
	_, err = t.Jobs.Submit(storing, order)
	if stored(order.ID); err != nil {
		return err
	}
	return t.dropIfLeft(ctx, order.ID)
}

func (t *Tasks) dropIfLeft(ctx context.Context, id string) error {
	if ctx.Err() == nil {
		return nil
	}
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTime)
	defer cancel()
	_ = t.Jobs.Cancel(storing, id) // else it runs to its end
	return context.Cause(ctx)
}

// refusal makes a tool error of what the caller can mend, as a plain call would.
func refusal(err error) (*service.Reply, error) {
	if errors.Is(err, errTooMany) {
		return service.Refuse(service.RateLimited, "%v", err), nil
	}
	if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeInvalidParams {
		return service.Refuse(service.BadArguments, "%s", rpc.Message), nil
	}
	return nil, err
}

// handBack answers a call with its task.
func (t *Tasks) handBack(ctx context.Context, req *service.Request, id string) *service.Reply {
	c, now := service.CallFrom(ctx), time.Now()
	c.Outcome, c.Job = service.Tasked, id
	t.recordEnding(c, req)
	return &service.Reply{Task: t.describe(&jobs.Job{Head: jobs.Head{ID: id, Created: now}, Updated: now}, mcp.TaskWorking, "")}
}

func (t *Tasks) runUntilSlow(ctx context.Context, req *service.Request, next service.Handler, catalog *service.Catalog, tool *service.Tool) (*service.Reply, error) {
	id, watched := jobs.NewID(), *req
	var progress atomic.Pointer[rawjson.Object]
	watched.Sink = func(n service.Notice) {
		if n.Method == service.Progress && n.Params.Size() <= maxProgress {
			progress.Store(&n.Params)
		}
		req.Notify(n)
	}
	if req.Meta.Get(mcp.MetaProgress) == nil { // for the task's status, if not for the caller
		watched.Meta = req.Meta.With(mcp.MetaProgress, rawjson.Quote("task"))
	}
	reply, err := next(registry.WithHandover(ctx, &registry.Handover{
		After: t.Inventory().Gateway.Tasks.After, Key: jobs.FirstKey(id),
		Record: func(at registry.Place, sent *service.Request) error {
			n := newNote(catalog, tool)
			if last := progress.Load(); last != nil {
				n.Progress = *last
			}
			order := t.order(id, sent, tool, n)
			order.Begun = &at
			err := t.submit(ctx, order)
			if err != nil && ctx.Err() == nil {
				t.Log.Warn("a slow call cannot become a task, so its caller waits", "service", req.Service, "task", req.Name, "code", service.AsError(err).Code)
			}
			return err
		},
	}), &watched)
	if errors.Is(err, registry.ErrHandedOver) {
		return t.handBack(ctx, req, id), nil
	}
	return reply, err
}

func (t *Tasks) runAsJob(ctx context.Context, req *service.Request, catalog *service.Catalog, tool *service.Tool, required bool) (*service.Reply, error) {
	id := jobs.NewID()
	if err := t.submit(ctx, t.order(id, req, tool, newNote(catalog, tool))); err != nil {
		return refusal(err)
	}
	if required && (req.Can(service.Elicit) || req.Can(service.Sample) || req.Can(service.ListRoots)) {
		questions := t.openingQuestions(ctx, id)
		if err := t.dropIfLeft(ctx, id); err != nil {
			return nil, err
		} else if len(questions) > 0 {
			return &service.Reply{Questions: questions, State: openingState + id}, nil
		}
	}
	return t.handBack(ctx, req, id), nil
}

var errUnderWay = errors.New("the job is under way")

// openingQuestions are those that a tool asks at once, before it reports any
// progress. The extension prefers them settled before there is a task.
func (t *Tasks) openingQuestions(ctx context.Context, id string) map[string]service.Question {
	wait, cancel := context.WithTimeout(ctx, opening)
	defer cancel()
	asked := false
	_, _ = t.Jobs.Wait(wait, id, &jobs.Follower{Event: func(e jobs.Event) error { // however it ends, the task tells
		if asked = e.Kind == jobs.Asked; asked || e.Notice.Method == service.Progress {
			return errUnderWay
		}
		return nil
	}})
	if !asked {
		return nil
	}
	job, err := t.Jobs.Get(ctx, id)
	if err != nil {
		return nil
	}
	return questionsOf(job)
}

// answerOpening takes a round whose state the guards sealed, and whose answers they judged.
func (t *Tasks) answerOpening(ctx context.Context, req *service.Request, id string) (*service.Reply, error) {
	job, _, err := t.own(ctx, req.Caller, id)
	if err == nil {
		err = t.answer(ctx, job.ID, req.Answers, nil)
	}
	if err != nil {
		return nil, err
	}
	return t.handBack(ctx, req, id), nil
}
