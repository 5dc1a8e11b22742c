package tasks

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// retryPause is the wait before what the broker failed to do is tried again.
const retryPause = time.Second

// Holds reports whether a call that needs approval becomes a task.
func (t *Tasks) Holds(req *service.Request) bool {
	return t != nil && req.Door.TakesTask && !req.Call.Answering && req.Call.Tasks != service.TasksForbidden
}

// Hold files a call's request for approval, and answers with a task that waits
// for it. If the request is already approved, the call enters the chain now.
func (t *Tasks) Hold(ctx context.Context, req *service.Request, hold *service.Hold, chain service.Handler) (*service.Reply, error) {
	// A call that only joins a task needs no room, and a refused one troubles no approver.
	user, reservation := req.Caller.User, jobs.NewID()
	defer t.open.remove(user, reservation)
	var full error
	reserve := sync.OnceValue(func() error {
		full = t.reserve(ctx, user, reservation)
		return full
	})
	desk := t.Guard.Approvals()
	pending, refused, err := desk.File(ctx, req, hold, reserve)
	switch {
	case full != nil:
		return refusal(full)
	case pending == nil:
		return refused, err
	case pending.Status != approval.Pending:
		return desk.Wait(ctx, req, pending.ID, time.Time{}, chain)
	}
	id := taskOf(pending.ID)
	job, err, _ := t.holding.Do(id, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTime)
		defer cancel()
		if job, err := t.Jobs.Outline(ctx, id); !errors.Is(err, jobs.ErrUnknown) {
			return job, err
		}
		if err := reserve(); err != nil {
			return nil, err
		}
		if err := t.storeHeld(ctx, req, id, pending); err != nil {
			return nil, err
		}
		t.open.stored(user, reservation, id)
		t.followToEnd(req, true)
		t.recheck(id)
		return t.Jobs.Outline(ctx, id)
	})
	if err != nil {
		return refusal(err)
	}
	if job.(*jobs.Job).Status == jobs.Cancelled { // and no gateway has noticed yet
		if err := t.withdraw(ctx, service.Caller{}, pending.ID); err != nil {
			return nil, err
		}
		if !req.Call.Audited {
			t.open.remove(user, reservation)
			return t.Hold(ctx, req, hold, chain)
		}
	}
	req.Call.Outcome, req.Call.Job = service.Joined, id
	return &service.Reply{Task: t.describe(job.(*jobs.Job), mcp.TaskWorking, pending.Waiting())}, nil
}

// taskOf names a task after its approval, so that identical calls share both.
func taskOf(approvalID string) string {
	sum := sha256.Sum256([]byte(approvalID))
	return hex.EncodeToString(sum[:16])
}

// storeHeld stores the job, and leaves the call's audit line to whoever settles it.
func (t *Tasks) storeHeld(ctx context.Context, req *service.Request, id string, pending *approval.Request) error {
	n := newNote(req.Call)
	n.Call, n.Waiting, n.Claims = *req.Call, pending.Waiting(), req.Caller.Claims
	order := t.order(id, req, n)
	order.Held = true
	if _, err := t.Jobs.Submit(ctx, order); err != nil {
		_ = t.withdraw(ctx, req.Caller, pending.ID) // else it expires
		return err
	}
	req.Call.Audited, req.Call.Job = true, id
	return nil
}

// withdraw spares the approvers a request that nothing waits for, unless it is settled.
func (t *Tasks) withdraw(ctx context.Context, by service.Caller, approvalID string) error {
	if err := t.Guard.Approvals().Withdraw(ctx, approvalID, by); !errors.Is(err, approval.ErrSettled) {
		return err
	}
	return nil
}

// WatchApprovals passes each held task to the chain once it is approved, until
// Close. Call it once, before the first request.
func (t *Tasks) WatchApprovals(chain service.Handler) {
	if t != nil {
		t.chain = chain
		t.work.Go(t.watchHeldJobs)
	}
}

// listEvery is how soon a gateway takes up a held task whose news it has missed.
const listEvery = 30 * time.Second

// watchHeldJobs takes up the held tasks of other gateways and of earlier runs.
// Nobody need poll for one to run.
func (t *Tasks) watchHeldJobs() {
	// Subscribing fails only once the connection has closed.
	if decided, err := t.Guard.Approvals().OnChange(func(id string) { t.watchApproval(taskOf(id)) }); err == nil {
		defer decided.Unsubscribe() //nolint:errcheck // as above
	}
	if cancelled, err := t.Jobs.OnChange(t.recheck); err == nil {
		defer cancelled.Unsubscribe() //nolint:errcheck // as above
	}
	for {
		pause := retryPause
		if ids, err := t.Jobs.OnceHeld(t.life); err == nil {
			t.watchAll(ids)
			pause = listEvery
		}
		if service.Sleep(t.life, pause) != nil {
			return
		}
	}
}

func (t *Tasks) watchAll(ids []string) {
	slices.Sort(ids)
	t.mu.Lock()
	maps.DeleteFunc(t.watched, func(id string, interrupt context.CancelFunc) bool {
		_, stored := slices.BinarySearch(ids, id)
		return interrupt == nil && !stored
	})
	t.mu.Unlock()
	for _, id := range ids {
		t.watchApproval(id)
	}
}

// recheck is watchApproval that also has a watcher read its job again.
func (t *Tasks) recheck(id string) {
	t.mu.Lock()
	if interrupt := t.watched[id]; interrupt != nil {
		interrupt()
	}
	t.mu.Unlock()
	t.watchApproval(id)
}

// watchApproval starts a held task once it is approved. It does nothing if this
// gateway is already watching it, or has settled it.
func (t *Tasks) watchApproval(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.watched[id]; known || t.life.Err() != nil {
		return
	}
	var waiting context.Context
	waiting, t.watched[id] = context.WithCancel(t.life)
	t.work.Go(func() {
		for waiting != nil {
			err := t.settle(t.life, waiting, id)
			if unlessOver(err) != nil {
				_ = service.Sleep(waiting, retryPause) // an interruption ends the pause
			}
			waiting = t.nextWatch(waiting, id, err)
		}
	})
}

// nextWatch returns the context of the next try at settling a job, or nil if none is needed.
func (t *Tasks) nextWatch(last context.Context, id string, err error) (next context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	again := last.Err() != nil || unlessOver(err) != nil
	t.watched[id]()
	switch {
	case again && t.life.Err() == nil:
		next, t.watched[id] = context.WithCancel(t.life)
	case errors.Is(err, jobs.ErrUnknown): // it may be about to be stored
		delete(t.watched, id)
	default:
		t.watched[id] = nil
	}
	return next
}

var errNoTool = errors.New("the task's tool is not running")

// settle waits for the decision until waiting ends, and then releases, rejects
// or cancels the job. Each step may be repeated, by any gateway.
func (t *Tasks) settle(ctx, waiting context.Context, id string) error {
	job, err := t.Jobs.Outline(ctx, id)
	if err != nil {
		return err
	}
	n, err := noteOf(job)
	if err != nil || n.Call.Approval == "" || (job.Status != jobs.Held && job.Status != jobs.Cancelled) {
		return nil //nolint:nilerr // it is no task that this release can settle
	}
	if job.Status == jobs.Cancelled {
		if err := t.withdraw(ctx, service.Caller{}, n.Call.Approval); err != nil {
			return err
		}
	}
	decided, err := t.Guard.Approvals().Await(waiting, n.Call.Approval, nil)
	if err != nil {
		return err
	}
	return t.applyDecision(ctx, id, n, decided)
}

func (t *Tasks) applyDecision(ctx context.Context, id string, n note, decided *approval.Request) error {
	req, err := t.Jobs.Request(ctx, id)
	if err != nil {
		return err
	}
	job, err := t.Jobs.Outline(ctx, id)
	if err != nil {
		return err
	}
	c := &n.Call
	req.Call, req.Caller.Claims, c.Job = c, n.Claims, id
	t.Guard.Resolve(&req)
	if job.Status == jobs.Held && c.Tool == nil && decided.Status == approval.Approved && (!decided.Closed || decided.Granted) {
		return errNoTool // which the guards need, to judge the call once more
	}
	switch refused, err := t.enter(ctx, &req, job.Status == jobs.Cancelled); {
	case err != nil || job.Status != jobs.Held:
		return err
	case refused == nil:
		return t.Jobs.Release(ctx, id, c.Tool, c.Verdict.Args, c.Personal) // as the guards have just judged it
	case c.Decision == service.DecisionWithdrawn:
		return t.Jobs.Cancel(ctx, id)
	default:
		return t.Jobs.Reject(ctx, id, refused, nil)
	}
}

// enter claims a held task's approval and, if that was granted, passes the call
// through the chain. It returns the refusal, or nil if the job may run. Any
// number of gateways may do so, and only the first writes the audit line.
func (t *Tasks) enter(ctx context.Context, req *service.Request, cancelled bool) (refused *service.Reply, err error) {
	c := req.Call
	r, first, err := t.Guard.Approvals().Claim(ctx, c.Approval)
	if err != nil {
		return nil, err
	}
	r.Note(c)
	c.Granted, c.Repeat = r.Granted, !first
	if cancelled || !r.Granted {
		refused, err = r.Refuse(req)
		if cancelled && r.Status == approval.Approved {
			c.Outcome = service.Cancelled
		}
		t.Guard.Audit().End(ctx, req, refused, err)
		return refused, err
	}
	switch reply, err := t.chain(ctx, req); {
	case errors.Is(err, service.ErrHidden):
		return service.Refuse(service.Forbidden, "The call has not run: the tool is no longer available to you."), nil
	case err != nil || reply.Task == nil:
		return reply, err
	}
	return nil, nil
}

// unlessOver drops an error which means that nothing is left to do.
func unlessOver(err error) error {
	if errors.Is(err, jobs.ErrUnknown) || errors.Is(err, jobs.ErrEnded) || errors.Is(err, approval.ErrNotFound) {
		return nil
	}
	return err
}
