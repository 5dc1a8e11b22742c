package fabric

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/wire"
)

// A Job is a task to run, and where.
type Job struct {
	Service, Task string
	// Kwargs are the arguments: a map, a struct or a [json.RawMessage] that
	// encodes as a JSON object. They are checked against the task's schema.
	Kwargs  any
	Workers Workers
	// Timeout covers both waiting and running. Zero means ten minutes.
	Timeout time.Duration

	_ [0]func() // so that no program compares jobs, and a field may be a slice
}

// Workers is [Any], [All], or names with commas between them. Empty means any.
type Workers string

// The targets that name no worker.
const (
	// Any is one of the workers that host the service.
	Any Workers = "any"
	// All is every worker that hosts the service when the job is submitted.
	All Workers = "all"
)

// Named aims a job at each of the given workers.
func Named(names ...string) Workers {
	if len(names) == 0 {
		return "," // refused, where the empty string would run the job anywhere
	}
	return Workers(strings.Join(names, ","))
}

func (j Job) order(answers bool) (jobs.Order, error) {
	args, err := wire.Verbatim(j.Kwargs)
	if err != nil {
		return jobs.Order{}, fmt.Errorf("encoding the arguments of %s: %w", j.Task, err)
	}
	if rawjson.IsNull(args) {
		args = nil
	}
	order := jobs.Operator(j.Service, j.Task, args, answers)
	order.Workers, order.Timeout = jobs.SplitWorkers(string(j.Workers)), j.Timeout
	return order, nil
}

// A Result is the outcome of a job on one worker, in NorFab's fields.
type Result struct {
	// Result is the task's structured content, or else its text as a JSON
	// string. It is null if the task failed with no structured content.
	Result json.RawMessage `json:"result"`
	Failed bool            `json:"failed"`
	Errors []string        `json:"errors"`
	// Task is <worker>:<task>.
	Task string `json:"task"`
	// Messages, Resources, Diff and DryRun are always empty. They are there
	// for scripts that were written for NorFab.
	Messages  []string `json:"messages"`
	JobID     string   `json:"juuid"`
	Resources []string `json:"resources"`
	// Status is completed or failed.
	Status    string          `json:"status"`
	Started   time.Time       `json:"task_started"`
	Completed time.Time       `json:"task_completed"`
	Service   string          `json:"service"`
	Diff      json.RawMessage `json:"diff"`
	DryRun    bool            `json:"dry_run"`
}

// Decode unmarshals the result into v. If the task failed, it returns its errors.
func (r Result) Decode(v any) error {
	if r.Failed {
		return fmt.Errorf("%s failed: %s", r.Task, strings.Join(r.Errors, "; "))
	}
	return json.Unmarshal(r.Result, v)
}

func results(job *jobs.Job, err error) (map[string]Result, error) {
	if err != nil {
		return nil, err
	}
	byWorker, err := job.Results()
	public := make(map[string]Result, len(byWorker))
	for name, result := range byWorker {
		public[name] = Result(result)
	}
	return public, err
}
