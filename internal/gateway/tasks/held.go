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
	if err := t.inputs.ValidateLoosely(req.Call.Tool, req.Call.Verdict.Args); err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", req.Name, err), nil
	}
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
		return desk.Wait(ctx, req, pending.ID, chain)
	}
	// The task is named after the approval, so identical calls share both.
	sum := sha256.Sum256([]byte(pending.ID))
	id := hex.EncodeToString(sum[:16])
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
		t.watchApproval(id)
		return t.Jobs.Outline(ctx, id)
	})
	if err != nil {
		return refusal(err)
	}
	req.Call.Outcome, req.Call.Job = service.Joined, id
	return &service.Reply{Task: t.describe(job.(*jobs.Job), mcp.TaskWorking, pending.Waiting())}, nil
}

// storeHeld stores the job, and leaves the call's audit line to whoever settles it.
func (t *Tasks) storeHeld(ctx context.Context, req *service.Request, id string, pending *approval.Request) error {
	n := newNote(req.Call)
	n.Call, n.Waiting, n.Claims = *req.Call, pending.Waiting(), req.Caller.Claims
	order := t.order(id, req, n)
	order.Held = true
	if _, err := t.Jobs.Submit(ctx, order); err != nil {
		t.withdraw(ctx, req.Caller, pending.ID)
		return err
	}
	req.Call.Audited, req.Call.Job = true, id
	return nil
}

// withdraw spares the approvers a request that nothing waits for. If it fails,
// the request expires.
func (t *Tasks) withdraw(ctx context.Context, c service.Caller, approvalID string) {
	_ = t.Guard.Approvals().Withdraw(ctx, approvalID, c)
}

// WatchApprovals passes each held task to the chain once it is approved, until
// Close. Call it once, before the first request.
func (t *Tasks) WatchApprovals(chain service.Handler) {
	if t != nil {
		t.chain = chain
		t.work.Go(t.watchHeldJobs)
	}
}

// watchHeldJobs takes up the held tasks of other gateways and of earlier runs,
// at the start and whenever an approval changes. Nobody need poll for one to run.
func (t *Tasks) watchHeldJobs() {
	changes, stop := service.Changes(t.Guard.Approvals().Watch)
	defer stop()
	for {
		var again <-chan time.Time
		if ids, err := t.Jobs.OnceHeld(t.life); err != nil {
			again = time.After(retryPause)
		} else {
			t.watchAll(ids)
		}
		select {
		case <-changes:
		case <-again:
		case <-t.life.Done():
			return
		}
	}
}

func (t *Tasks) watchAll(ids []string) {
	slices.Sort(ids)
	t.mu.Lock()
	maps.DeleteFunc(t.watched, func(id string, busy bool) bool {
		_, stored := slices.BinarySearch(ids, id)
		return !busy && !stored
	})
	t.mu.Unlock()
	for _, id := range ids {
		t.watchApproval(id)
	}
}

// watchApproval starts a held task once it is approved. It does nothing if this
// gateway is already watching it, or has settled it.
func (t *Tasks) watchApproval(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.watched[id]; known || t.life.Err() != nil {
		return
	}
	t.watched[id] = true
	t.work.Go(func() {
		for t.settle(t.life, id) != nil {
			if service.Sleep(t.life, retryPause) != nil {
				return
			}
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watched[id] = false
	})
}

var errNoTool = errors.New("the task's tool is not running")

// settle waits for the decision, and then releases or rejects the job. Each
// step may be repeated, by any gateway. An error means to try again.
func (t *Tasks) settle(ctx context.Context, id string) error {
	job, err := t.Jobs.Outline(ctx, id)
	if err != nil {
		return unlessOver(err)
	}
	n, err := noteOf(job)
	if err != nil || n.Call.Approval == "" || (job.Status != jobs.Held && job.Status != jobs.Cancelled) {
		return nil //nolint:nilerr // it is no task that this release can settle
	}
	decided, err := t.Guard.Approvals().Await(ctx, n.Call.Approval, nil)
	if err != nil {
		return unlessOver(err)
	}
	req, err := t.Jobs.Request(ctx, id)
	if err == nil {
		job, err = t.Jobs.Outline(ctx, id)
	}
	if err != nil {
		return unlessOver(err)
	}
	req.Call, req.Caller.Claims = &n.Call, n.Claims
	n.Call.Job = id
	t.Guard.Resolve(&req)
	if job.Status == jobs.Held && n.Call.Tool == nil && decided.Status == approval.Approved && (!decided.Closed || decided.Granted) {
		return errNoTool // which the guards need, to judge the call once more
	}
	refused, err := t.enter(ctx, &req, job.Status == jobs.Cancelled)
	switch {
	case err != nil || job.Status != jobs.Held:
	case refused == nil:
		err = t.Jobs.Release(ctx, id, n.Call.Tool, n.Call.Verdict.Args) // as the guards have just judged it
	default:
		err = t.Jobs.Reject(ctx, id, refused, nil)
	}
	return unlessOver(err)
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
	c.Rule, c.Approver, c.Granted, c.Audited = r.Rule, r.DecidedBy, r.Granted, !first
	if cancelled || !r.Granted {
		refused, err = r.Refuse(req)
		if cancelled {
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
