// Package tasks is the MCP Tasks extension. A task is a job with an owner, so it
// lives in the broker, and any gateway can answer for it.
package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what [Tasks] are made of. The guard must have a broker.
type Config struct {
	Jobs      *jobs.Client
	Guard     *guard.Guard
	Inventory func() *inventory.Inventory
	Log       *slog.Logger
}

// Tasks are one gateway's access to the tasks. They are safe for concurrent use.
// The steps of the chain also work on nil, and then make no task.
type Tasks struct {
	Config

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	chain  service.Handler
	inputs schema.Inputs
	open   tally
	// holding keeps identical calls from both making their task.
	holding singleflight.Group

	mu sync.Mutex
	// watched has the held jobs that this gateway has taken up: what interrupts
	// the wait of each, or nil once it is settled.
	watched map[string]context.CancelFunc
}

// New makes the tasks of a gateway. Close must follow.
func New(config Config) *Tasks {
	t := &Tasks{Config: config, watched: map[string]context.CancelFunc{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Close leaves every task to the other gateways, or to the next start.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.work.Wait()
}

// version is the format of a note.
const version = 1

// A note marks a job as a task. It holds what delivery needs to know of a tool
// that may be gone by then.
type note struct {
	Version int                       `json:"task"`
	Shape   publish.Shape             `json:"shape,omitzero"`
	Rules   []service.ResultGuardrail `json:"rules,omitempty"`
	// Original is the name of a renamed operation, which rules may use.
	Original string `json:"original,omitempty"`
	// Rule is the policy rule that decided, or "" for none. An earlier release did not store it.
	Rule *string `json:"rule,omitempty"`
	// Progress is the last that the tool reported before its call became a job.
	Progress rawjson.Object `json:"progress,omitempty"`
	// Scope is set for a script: it is the one that its calls are made in.
	Scope *string `json:"scope,omitempty"`
	// Call is the record of a call that awaits approval, and Waiting says for whom.
	Call    service.Call `json:"call,omitzero"`
	Waiting string       `json:"waiting,omitempty"`
	// Claims are those of its caller, by which it is judged once it is approved.
	Claims json.RawMessage `json:"claims,omitempty"`
}

func newNote(c *service.Call) note {
	return note{Version: version, Shape: publish.ShapeOf(c.Catalog, c.Tool), Rules: c.Tool.ResultGuardrails, Original: c.Tool.Original, Rule: new(c.Rule)}
}

// errUnknown is also the answer for someone else's task.
var errUnknown = service.Errorf(service.CodeInvalidParams, "unknown task: it may have expired (jobs.keep)")

func noteOf(job *jobs.Job) (n note, err error) {
	switch err := json.Unmarshal(job.Note, &n); {
	case n.Version > version:
		return n, fmt.Errorf("the task is stored in version %d, and this release reads version %d: upgrade toolfab", n.Version, version)
	case err != nil || n.Version == 0:
		return n, errUnknown
	}
	return n, nil
}

// own returns the outline of one of the caller's tasks.
func (t *Tasks) own(ctx context.Context, c service.Caller, id string) (*jobs.Job, note, error) {
	job, err := t.Jobs.Outline(ctx, id)
	if err != nil {
		return nil, note{}, orUnknown(err)
	}
	if job.Operator || job.Owner != c.User {
		return nil, note{}, errUnknown
	}
	n, err := noteOf(job)
	return job, n, err
}

// Within fails as for an unknown task, unless reaches accepts the task's tool,
// or the task is a script that runs in the scope.
func (t *Tasks) Within(ctx context.Context, c service.Caller, id string, scope publish.Scope, reaches func(svc, tool string) bool) error {
	job, n, err := t.own(ctx, c, id)
	if err == nil && n.Scope != nil && *n.Scope == string(scope) {
		return nil
	}
	if err == nil && !reaches(job.Service, job.Tool) {
		return errUnknown
	}
	return err
}

func orUnknown(err error) error {
	if errors.Is(err, jobs.ErrUnknown) {
		return errUnknown
	}
	return err
}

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
	if !t.Guard.Allows(c, job.Service, job.Tool) {
		return nil, errUnknown
	}
	if job.Status == jobs.InputRequired || job.Status == jobs.Completed || job.Status == jobs.Failed {
		if job, err = t.Jobs.Get(ctx, id); err != nil {
			return nil, orUnknown(err)
		}
	}
	d := delivery{t, job, n, service.Request{Method: service.CallTool, Service: job.Service, Name: job.Tool, Caller: c, Call: &service.Call{ID: id}}}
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
	return d.filter(ctx, &d.req, d.job.ID, d.note, true, stored)
}

// filter passes what a job has stored through the result guardrails. It reads
// the job's arguments only if a condition needs them.
func (t *Tasks) filter(ctx context.Context, req *service.Request, id string, n note, keep bool, stored service.Handler) (*service.Reply, error) {
	if t.Guard.Current().ResultsReadArgs() {
		submitted, err := t.Jobs.Request(ctx, id)
		if err != nil {
			t.Guard.Resolve(req) // for the audit line
			return nil, orUnknown(err)
		}
		req = new(*req)
		req.Args, req.Hosts = submitted.Args, submitted.Hosts
	}
	return t.Guard.FilterStored(ctx, req, &service.Tool{Name: req.Name, Original: n.Original, ResultGuardrails: n.Rules}, keep, stored)
}

func (d delivery) outcome(ctx context.Context) rawjson.Object {
	reply, err := d.guarded(ctx, outcomeOf(d.job))
	reply, err = service.Identify(d.job.ID, reply, err) // the audit log knows a task by its job too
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

// keyPrefix makes a question's key unique in the life of its task, whatever
// keys the tool uses from round to round.
func keyPrefix(round int) string { return strconv.Itoa(round) + "." }

func questionsOf(job *jobs.Job) map[string]service.Question {
	run, questions := job.Runs[0], map[string]service.Question{}
	for key, q := range run.Questions {
		questions[keyPrefix(run.Round)+key] = q
	}
	return questions
}

// Update answers some of a task's questions, and ignores other keys. Answers
// that a guardrail refuses leave the questions open.
func (t *Tasks) Update(ctx context.Context, c service.Caller, id string, answers rawjson.Object) error {
	job, _, err := t.own(ctx, c, id)
	if err != nil {
		return err
	}
	if !t.Guard.Allows(c, job.Service, job.Tool) {
		return errUnknown
	}
	return t.answer(ctx, id, answers, func(answers rawjson.Object) error {
		req, err := t.Jobs.Request(ctx, id)
		if err != nil {
			return orUnknown(err)
		}
		req.Caller, req.Answers = c, answers
		plan := t.Guard.Plan(c, req.Method, req.Service, req.Name)
		switch v := plan.JudgeAnswers(&req, time.Now()); {
		case plan.Tool == nil: // so its author's guardrails are not known
			return service.Errorf(service.CodeUnavailable, "the task's tool is not running on any worker: answer again later")
		case v.Hidden:
			return errUnknown
		case v.Refusal != "":
			return service.Errorf(service.CodeRefused, "%s", v.Reason)
		}
		return nil
	})
}

// answer gives a job the answers that it waits for, if judge is nil or accepts them.
func (t *Tasks) answer(ctx context.Context, id string, given rawjson.Object, judge func(rawjson.Object) error) error {
	job, err := t.Jobs.Get(ctx, id)
	if err != nil {
		return orUnknown(err)
	}
	run := job.Runs[0]
	var answers rawjson.Object
	for _, m := range given {
		if key, current := strings.CutPrefix(m.Name, keyPrefix(run.Round)); current && run.Questions[key].Method != "" {
			answers = answers.With(key, m.Value)
			if !rawjson.IsObject(m.Value) {
				return service.Errorf(service.CodeInvalidParams, "the answer to %q must be an object", m.Name)
			}
		}
	}
	if len(answers) == 0 {
		return nil
	}
	if judge != nil {
		if err := judge(answers); err != nil {
			return err
		}
	}
	if err = t.Jobs.Answer(ctx, id, "", run.Round, answers); errors.Is(err, jobs.ErrNotAsked) || errors.Is(err, jobs.ErrEnded) {
		return nil
	}
	return orUnknown(err)
}

// Cancel stops one of the caller's tasks, unless it has ended, and withdraws
// the approval that it waits for.
func (t *Tasks) Cancel(ctx context.Context, c service.Caller, id string) error {
	job, n, err := t.own(ctx, c, id)
	if err != nil {
		return err
	}
	if job.Status == jobs.Held {
		// First, so that it has the caller's name. If it fails, the job's watcher does it.
		_ = t.withdraw(ctx, c, n.Call.Approval)
	}
	if err := t.Jobs.Cancel(ctx, id); err != nil && !errors.Is(err, jobs.ErrEnded) {
		return orUnknown(err)
	}
	return nil
}
