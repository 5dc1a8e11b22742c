package tasks

import (
	"errors"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

// recordEnding gives the audit log a second line for a call, once its task has
// ended. Only the gateway that made the task does, so there is at most one.
func (t *Tasks) recordEnding(first *service.Call, req *service.Request) {
	c := service.Call{ID: first.ID, Started: first.Started, Approval: first.Approval, Job: first.Job}
	held := first.Deferred
	req = &service.Request{Method: req.Method, Service: req.Service, Name: req.Name, Caller: req.Caller} // the first line has the arguments
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return
	}
	t.work.Go(func() {
		// Whoever settles a held task records why it never ran.
		if job := t.await(c.Job); job != nil && (!held || job.Runs[0].Worker != "") {
			c.Outcome = outcomeOf(job)
			t.Guard.Ended(&c, req)
		}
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

func outcomeOf(job *jobs.Job) service.Outcome {
	switch run := job.Runs[0]; {
	case job.Status == jobs.Cancelled:
		return service.Cancelled
	case run.Err != nil:
		return service.Errored
	case run.Failed():
		return service.Failed
	}
	return service.OK
}
