package tasks

import (
	"context"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/service"
)

// A Summary is who let a job run, and why it failed. It quotes nothing of the tool's.
type Summary struct {
	// Rule is nil if the job does not say, and empty if no rule matched.
	Rule        *string          `json:"rule,omitempty"`
	Outcome     service.Outcome  `json:"outcome,omitempty"`
	Code        int              `json:"code,omitempty"`
	Approval    string           `json:"approval,omitempty"`
	Approver    string           `json:"approver,omitempty"`
	Decision    service.Decision `json:"decision,omitempty"`
	WithdrawnBy string           `json:"withdrawn_by,omitempty"`
}

// Summarize takes the outline of any job, be it a task or not.
func Summarize(ctx context.Context, client *jobs.Client, desk *approval.Desk, job *jobs.Job) (s Summary, err error) {
	if job.Status == jobs.Failed {
		if job, err = client.Get(ctx, job.ID); err != nil {
			return s, err
		}
	}
	n, _ := noteOf(job) // an operator's job has none
	c := &n.Call
	if c.Approval != "" && job.Status != jobs.Held {
		noteDecision(ctx, desk, job, c)
	}
	s = Summary{Rule: n.Rule, Approval: c.Approval, Approver: c.Approver, Decision: c.Decision, WithdrawnBy: c.WithdrawnBy}
	if s.Rule == nil && c.Rule != "" {
		s.Rule = &c.Rule
	}
	for _, run := range job.Runs {
		switch {
		case job.Status != jobs.Failed:
		case c.Outcome != "":
			s.Outcome = c.Outcome
		case run.Err != nil:
			s.Outcome, s.Code = service.Errored, run.Err.Code
		case run.Reply != nil && run.Reply.Refusal == service.BadArguments:
			s.Outcome = service.Invalid
		case run.Reply != nil && run.Reply.Failed():
			s.Outcome = service.Failed
		}
	}
	return s, ctx.Err()
}

// noteDecision puts the decision on a task that was held in its call's record,
// with the outcome if that ended it. It reports whether the job was released.
func noteDecision(ctx context.Context, desk *approval.Desk, job *jobs.Job, c *service.Call) (released bool) {
	run := job.Runs[0]
	r, err := desk.Get(ctx, c.Approval)
	if err != nil { // the job has outlasted it, or the broker is away
		return run.Worker != ""
	}
	r.Note(c)
	released = run.Worker != "" || r.Granted && run.Reply == nil
	switch {
	case released:
	case r.Granted:
		c.Outcome = service.Rejected // by the rules of that moment
	case r.Status == approval.Approved:
		c.Outcome = service.Joined
	default:
		c.Outcome = r.Outcome()
	}
	return released
}
