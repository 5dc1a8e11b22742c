// Package jobs records calls in the broker, so that they outlive their callers.
//
// A job is two messages of one stream: its spec, which never changes and is
// also its place in the queue, and its record, which is only ever replaced by
// compare-and-swap. Any process with full access may dispatch it. Before a
// dispatcher sends a call it records which instance of which worker will get it,
// and that worker runs the call's key at most once. So whoever takes over from
// a dead dispatcher can ask again without the tool running twice.
package jobs

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// Errors that callers tell apart.
var (
	ErrUnknown   = errors.New("no such job: it may have expired (jobs.keep)")
	ErrEnded     = errors.New("the job has already ended")
	ErrCancelled = errors.New("the job was cancelled")
	ErrNotAsked  = errors.New("the job is not waiting for that answer")
)

// now is the time to store or to show.
func now() time.Time { return time.Now().UTC() }

// A Status is how far a job has come.
type Status string

// The statuses. A job has failed if any of its runs has, be it by a tool error.
const (
	Held          Status = "held"
	Queued        Status = "queued"
	Running       Status = "running"
	InputRequired Status = "input_required"
	Completed     Status = "completed"
	Failed        Status = "failed"
	Cancelled     Status = "cancelled"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Completed || s == Failed || s == Cancelled }

// A Head is what identifies a job. It holds no arguments.
type Head struct {
	ID      string `json:"id"`
	Service string `json:"service"`
	Tool    string `json:"task"`
	Owner   string `json:"owner,omitempty"`
	// Operator marks a job that came by the broker, and not through a gateway.
	Operator bool      `json:"operator,omitempty"`
	Created  time.Time `json:"created"`
	// Note is the submitter's own.
	Note json.RawMessage `json:"note,omitempty"`
}

// A Job is a job at one moment.
type Job struct {
	Head
	Status Status `json:"status"`
	// Updated is the time of the last change, and so of the end.
	Updated time.Time `json:"updated"`
	// Runs has one entry for each worker aimed at, or one for any.
	Runs []Run `json:"runs"`
}

// A Run is a job on one worker.
type Run struct {
	// Worker is empty while a job for any worker has none.
	Worker   string    `json:"worker,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// Questions are those that still wait for an answer.
	Questions map[string]service.Question `json:"questions,omitempty"`
	// Round tells apart questions that have the same key.
	Round int `json:"round,omitempty"`
	// Outcome is the raw reply or error, once the run has finished.
	registry.Outcome
}

// A Result is a run in NorFab's fields.
type Result struct {
	Result    json.RawMessage `json:"result"`
	Failed    bool            `json:"failed"`
	Errors    []string        `json:"errors"`
	Task      string          `json:"task"`
	Messages  []string        `json:"messages"`
	JobID     string          `json:"juuid"`
	Resources []string        `json:"resources"`
	Status    string          `json:"status"`
	Started   time.Time       `json:"task_started"`
	Completed time.Time       `json:"task_completed"`
	Service   string          `json:"service"`
	Diff      json.RawMessage `json:"diff"`
	DryRun    bool            `json:"dry_run"`
}

// Results is the answer to a job that has ended, by worker. The error is
// [ErrCancelled], or why no worker ever took the job.
func (j *Job) Results() (results map[string]Result, err error) {
	results = map[string]Result{}
	for _, run := range j.Runs {
		if run.Worker == "" {
			if run.Err != nil {
				err = run.Err
			}
			continue
		}
		view := run.View()
		result := Result{
			Result: view.Result, Failed: view.Failed, Errors: view.Errors, Task: run.Worker + ":" + j.Tool,
			Messages: []string{}, JobID: j.ID, Resources: []string{}, Status: string(Completed),
			Started: run.Started, Completed: run.Finished, Service: j.Service,
		}
		if result.Failed {
			result.Status = string(Failed)
		}
		if result.Started.IsZero() {
			result.Started = run.Finished
		}
		results[run.Worker] = result
	}
	if j.Status == Cancelled {
		err = ErrCancelled
	}
	return results, err
}
