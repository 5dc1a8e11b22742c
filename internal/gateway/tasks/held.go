package tasks

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// retryPause is the wait before what the broker failed to do is tried again.
const retryPause = time.Second

// Hold is the [service.Middleware] for before the guards. It makes a task of a
// call that they hold for approval.
func (t *Tasks) Hold(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.TakesTask && req.State == "" {
			if catalog, tool := t.find(req); t.support(req.Service, tool) != service.TasksForbidden {
				ctx = guard.WithHolder(ctx, func(ctx context.Context, req *service.Request, pending *approval.Request) (*service.Reply, error) {
					return t.hold(ctx, req, pending, tool, newNote(catalog, tool))
				})
			}
		}
		return next(ctx, req)
	}
}

// hold names the task after the approval, so identical calls share both.
func (t *Tasks) hold(ctx context.Context, req *service.Request, pending *approval.Request, tool *service.Tool, n note) (*service.Reply, error) {
	sum, c := sha256.Sum256([]byte(pending.ID)), service.CallFrom(ctx)
	id := hex.EncodeToString(sum[:16])
	t.holding.Lock()
	defer t.holding.Unlock()
	job, err := t.Jobs.Outline(ctx, id)
	if errors.Is(err, jobs.ErrUnknown) {
		n.Call, n.Waiting = *c, pending.Waiting()
		order := t.order(id, req, tool, n)
		order.Held = true
		if _, err = t.Jobs.Submit(ctx, order); err != nil {
			t.withdraw(ctx, req.Caller, pending.ID)
			return refusal(err)
		}
		c.Deferred, c.Job = true, id
		t.recordEnding(c, req)
		t.attend(id)
		job, err = t.Jobs.Outline(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	c.Outcome, c.Job = service.Joined, id
	return &service.Reply{Task: t.describe(job, mcp.TaskWorking, pending.Waiting())}, nil
}

// withdraw spares the approvers a request that nothing waits for. If it fails,
// the request expires.
func (t *Tasks) withdraw(ctx context.Context, c service.Caller, approvalID string) {
	_ = t.Guard.Approvals().Withdraw(ctx, approvalID, c)
}

// patrol takes up the held tasks of other gateways and of earlier runs, at the
// start and whenever an approval changes. Nobody need poll for one to run.
func (t *Tasks) patrol() {
	changes, stop := service.Changes(t.Guard.Approvals().Watch)
	defer stop()
	for {
		var again <-chan time.Time
		if ids, err := t.Jobs.OnceHeld(t.life); err != nil {
			again = time.After(retryPause)
		} else {
			t.attendAll(ids)
		}
		select {
		case <-changes:
		case <-again:
		case <-t.life.Done():
			return
		}
	}
}

func (t *Tasks) attendAll(ids []string) {
	slices.Sort(ids)
	t.mu.Lock()
	maps.DeleteFunc(t.attended, func(id string, busy bool) bool {
		_, stored := slices.BinarySearch(ids, id)
		return !busy && !stored
	})
	t.mu.Unlock()
	for _, id := range ids {
		t.attend(id)
	}
}

// attend sees a held task through, unless this gateway does or did.
func (t *Tasks) attend(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.attended[id]; known || t.life.Err() != nil {
		return
	}
	t.attended[id] = true
	t.work.Go(func() {
		for t.settle(t.life, id) != nil {
			if service.Sleep(t.life, retryPause) != nil {
				return
			}
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.attended[id] = false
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
	_, tool := t.find(&req)
	if n.Call.Job = id; job.Status == jobs.Cancelled {
		n.Call.Outcome = service.Cancelled
	} else if tool == nil && decided.Status == approval.Approved && (!decided.Closed || decided.Granted) {
		return errNoTool // which the guards need, to judge the call once more
	}
	refused, err := t.Guard.Settle(ctx, n.Call, &req)
	switch {
	case err != nil || job.Status != jobs.Held:
	case refused == nil:
		err = t.Jobs.Release(ctx, id, tool) // as the guards have just judged it
	default:
		err = t.Jobs.Reject(ctx, id, refused, nil)
	}
	return unlessOver(err)
}

// unlessOver drops an error which means that nothing is left to do.
func unlessOver(err error) error {
	if errors.Is(err, jobs.ErrUnknown) || errors.Is(err, jobs.ErrEnded) || errors.Is(err, approval.ErrNotFound) {
		return nil
	}
	return err
}
