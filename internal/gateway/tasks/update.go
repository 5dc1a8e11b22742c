package tasks

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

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
	if !t.Guard.Allows(c, job.Service, job.Task) {
		return errUnknown
	}
	return t.answer(ctx, id, answers, func(answers rawjson.Object) error {
		req, err := t.Jobs.Request(ctx, id)
		if err != nil {
			return orUnknown(err)
		}
		req.Caller, req.Answers = c, answers
		plan := t.Guard.Plan(c, req.Method, req.Service, req.Name)
		switch v := plan.Judge(&req); {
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
			if answers = answers.With(key, m.Value); !rawjson.IsObject(m.Value) {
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
	if err := t.Jobs.Cancel(ctx, id); err != nil && !errors.Is(err, jobs.ErrEnded) {
		return orUnknown(err)
	}
	if job.Status == jobs.Held {
		t.withdraw(ctx, c, n.Call.Approval)
		t.watchApproval(id)
	}
	return nil
}
