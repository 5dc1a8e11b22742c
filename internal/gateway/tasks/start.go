package tasks

import (
	"context"
	"errors"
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
	// storeTime bounds a write that must finish though the caller has left.
	storeTime = 10 * time.Second
	// maxProgress bounds the report that a note holds.
	maxProgress = 1 << 10
)

// Require is the step of the chain that refuses an MCP client which cannot take
// the task that a tool requires.
func (t *Tasks) Require(next service.Handler) service.Handler {
	if t == nil {
		return next
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if c := req.Call; c.Tasks == service.TasksRequired && req.Door.MCP && !req.Door.TakesTask && !c.Granted && !c.Rules.Visibility().Hidden {
			return nil, mcp.NeedsTasks("this tool runs only as a task, so the call")
		}
		return next(ctx, req)
	}
}

// Run is the last step of the chain. It makes a task of a call whose tool says
// that it is slow, or that turns out so.
func (t *Tasks) Run(next service.Handler) service.Handler {
	if t == nil {
		return next
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		switch c := req.Call; {
		case c.Job != "" && c.Answering:
			return t.answerOpening(ctx, req)
		case c.Job != "": // it was stored while it awaited approval
			return t.taskReply(c), nil
		case !req.Door.TakesTask || c.Tasks == service.TasksForbidden:
			return next(ctx, req)
		case c.Tasks == "" || c.Answering || t.inputs.ValidateLoosely(c.Tool, req.Args) != nil:
			// Arguments that look wrong are for the service to judge, as in any call.
			return t.runUntilSlow(ctx, req, next)
		}
		return t.runAsJob(ctx, req)
	}
}

// order gives a task the time that a call has.
func (t *Tasks) order(id string, req *service.Request, n note) jobs.Order {
	if req.Call.Tool.Own {
		n.Scope = new(req.Door.Scope)
	}
	order := jobs.Order{
		ID: id, Request: *req, Owner: req.Caller.User, Note: rawjson.Marshal(n), Checked: true, Personal: req.Call.Personal,
		Timeout: registry.Timeout(req.Service, t.Jobs.Registry().Workers()...), Allowed: req.Call.Workers,
	}
	order.Request.Hosts = req.Call.Hosts
	if req.Call.Exact {
		order.Exact = req.Call.Tool
	}
	if req.Call.Tool.Own {
		order.Unlisted, order.Timeout = req.Call.Tool, t.Inventory().ScriptLifetime()+storeTime
	}
	return order
}

// submit leaves no job behind for a caller who will never learn its id.
func (t *Tasks) submit(ctx context.Context, order jobs.Order) error {
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTime)
	defer cancel()
	if err := t.reserve(storing, order.Owner, order.ID); err != nil {
		return err
	}
	if _, err := t.Jobs.Submit(storing, order); err != nil {
		t.open.remove(order.Owner, order.ID)
		return err
	}
	t.open.stored(order.Owner, order.ID, order.ID)
	return t.dropIfLeft(ctx, order.Owner, order.ID)
}

func (t *Tasks) dropIfLeft(ctx context.Context, owner, id string) error {
	if ctx.Err() == nil {
		return nil
	}
	storing, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTime)
	defer cancel()
	_ = t.Jobs.Cancel(storing, id) // else it runs to its end
	t.open.remove(owner, id)
	return context.Cause(ctx)
}

// refusal makes a tool error of what the caller can correct, as a plain call would.
func refusal(err error) (*service.Reply, error) {
	if errors.Is(err, errTooMany) || errors.Is(err, jobs.ErrFull) {
		return service.Refuse(service.RateLimited, "%v", err), nil
	}
	if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeInvalidParams {
		return service.Refuse(service.BadArguments, "%s", rpc.Message), nil
	}
	return nil, err
}

// handBack answers a call with the task that it has just become.
func (t *Tasks) handBack(req *service.Request, id string) *service.Reply {
	req.Call.Job = id
	t.followToEnd(req, false)
	return t.taskReply(req.Call)
}

func (t *Tasks) taskReply(c *service.Call) *service.Reply {
	now := time.Now()
	c.Outcome = service.Tasked
	return &service.Reply{Task: t.describe(&jobs.Job{Head: jobs.Head{ID: c.Job, Created: now}, Updated: now}, mcp.TaskWorking, "")}
}

func (t *Tasks) runUntilSlow(ctx context.Context, req *service.Request, next service.Handler) (*service.Reply, error) {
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
	store := func(sent *service.Request, shares []service.Share) (*service.Reply, error) {
		n := newNote(req.Call)
		if last := progress.Load(); last != nil {
			n.Progress = *last
		}
		order := t.order(id, sent, n)
		order.Begun = shares
		if err := t.submit(ctx, order); err != nil {
			if ctx.Err() == nil {
				t.Log.Warn("a slow call cannot become a task, so its caller waits", "service", req.Service, "task", req.Name, "code", service.AsError(err).Code)
			}
			return nil, err
		}
		return t.handBack(req, id), nil
	}
	req.Call.Handover = &service.Handover{After: t.Inventory().Gateway.Tasks.After, Key: jobs.FirstKeys(id), Store: store}
	defer func() { req.Call.Handover = nil }()
	return next(ctx, &watched)
}

func (t *Tasks) runAsJob(ctx context.Context, req *service.Request) (*service.Reply, error) {
	id := jobs.NewID()
	if err := t.submit(ctx, t.order(id, req, newNote(req.Call))); err != nil {
		return refusal(err)
	}
	if req.Call.Tasks == service.TasksRequired && (req.Can(service.Elicit) || req.Can(service.Sample) || req.Can(service.ListRoots)) {
		questions := t.openingQuestions(ctx, id)
		if err := t.dropIfLeft(ctx, req.Caller.User, id); err != nil {
			return nil, err
		}
		if len(questions) > 0 {
			req.Call.Job = id
			return &service.Reply{Questions: questions}, nil
		}
	}
	return t.handBack(req, id), nil
}

var errUnderWay = errors.New("the job is under way")

// openingQuestions are those that a tool asks at once, before it reports any
// progress. The extension prefers them settled before there is a task.
func (t *Tasks) openingQuestions(ctx context.Context, id string) map[string]service.Question {
	wait, cancel := context.WithTimeout(ctx, opening)
	defer cancel()
	asked := false
	_, _ = t.Jobs.Wait(wait, id, &jobs.Follower{Event: func(e jobs.Event) error { // however it ends, the task tells
		asked = e.Kind == jobs.Asked
		if asked || e.Notice.Method == service.Progress {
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
func (t *Tasks) answerOpening(ctx context.Context, req *service.Request) (*service.Reply, error) {
	job, _, err := t.own(ctx, req.Caller, req.Call.Job)
	if err == nil {
		err = t.answer(ctx, job.ID, req.Answers, nil)
	}
	if err != nil {
		return nil, err
	}
	return t.handBack(req, job.ID), nil
}

// followToEnd waits in the background for a task to end. It then frees its room,
// and gives the audit log a second line for its call. Only the gateway that
// made the task does, so there is at most one.
func (t *Tasks) followToEnd(first *service.Request, held bool) {
	c := &service.Call{ID: first.Call.ID, Started: first.Call.Started, Rule: first.Call.Rule, Job: first.Call.Job}
	c.Approval, c.Approver, c.Decision = first.Call.Approval, first.Call.Approver, first.Call.Decision
	req := &service.Request{Method: first.Method, Service: first.Service, Name: first.Name, Caller: first.Caller, Call: c} // the first line has the arguments
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return
	}
	t.work.Go(func() {
		job := t.await(c.Job)
		t.open.remove(req.Caller.User, c.Job)
		if job == nil {
			return
		}
		if held {
			// Whoever settles a held task records why it was never released.
			c.Repeat = !noteDecision(t.life, t.Guard.Approvals(), job, c)
		}
		n, _ := noteOf(job) // this gateway wrote it
		reply, err := t.filter(t.life, req, job.ID, n, false, outcomeOf(job))
		if job.Status == jobs.Cancelled {
			c.Outcome = service.Cancelled
		}
		t.Guard.Audit().End(context.Background(), req, reply, err)
	})
}

// await returns a job that has ended, or nil if it or this gateway goes first.
func (t *Tasks) await(id string) *jobs.Job {
	for {
		job, err := t.Jobs.WaitIdle(t.life, id)
		if err == nil || errors.Is(err, jobs.ErrUnknown) {
			return job
		}
		if service.Sleep(t.life, retryPause) != nil {
			return nil
		}
	}
}

// outcomeOf answers as the tool of a job that has ended did.
func outcomeOf(job *jobs.Job) service.Handler {
	return func(context.Context, *service.Request) (*service.Reply, error) {
		if err := job.Runs[0].Err; err != nil {
			return nil, err
		}
		return job.Runs[0].Reply, nil
	}
}
