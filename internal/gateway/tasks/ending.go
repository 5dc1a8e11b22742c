package tasks

import (
	"context"
	"errors"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

// followToEnd waits in the background for a task to end. It then frees its room,
// and gives the audit log a second line for its call. Only the gateway that
// made the task does, so there is at most one.
func (t *Tasks) followToEnd(first *service.Request, held bool) {
	c := &service.Call{ID: first.Call.ID, Started: first.Call.Started, Approval: first.Call.Approval, Job: first.Call.Job}
	req := &service.Request{Method: first.Method, Service: first.Service, Name: first.Name, Caller: first.Caller, Call: c} // the first line has the arguments
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return
	}
	t.work.Go(func() {
		job := t.await(c.Job)
		t.open.remove(req.Caller.User, c.Job)
		// Whoever settles a held task records why it never ran.
		if job == nil || held && job.Runs[0].Worker == "" {
			return
		}
		n, _ := noteOf(job) // this gateway wrote it
		reply, err := t.Guard.FilterStored(t.life, req, n.Rules, false, outcomeOf(job))
		if job.Status == jobs.Cancelled {
			c.Outcome = service.Cancelled
		}
		t.Guard.Audit().End(context.Background(), req, reply, err)
	})
}

// await returns a job that has ended, or nil if it or this gateway goes first.
func (t *Tasks) await(id string) *jobs.Job {
	for {
		job, err := t.Jobs.Wait(t.life, id, nil)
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
