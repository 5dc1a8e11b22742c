package shell

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// Asker puts questions to the person at the terminal, or else declines them.
func Asker(t term.IO) service.Ask {
	if t.Interactive() {
		return term.PersonAt(t).Ask
	}
	return term.Decline(t)
}

// Follower shows a job's progress. If ask is nil, it leaves questions to others.
func Follower(t term.IO, ask service.Ask) *jobs.Follower {
	f := &jobs.Follower{Ask: ask}
	f.Event = func(e jobs.Event) error {
		text := e.Message()
		switch done, total := e.Progress(); {
		case e.Kind == jobs.Asked && f.Ask == nil:
			text = "waits for an answer, which job wait takes on a terminal: " + text
		case e.Kind != jobs.Noticed:
			return nil
		case e.Notice.Method == service.Progress && total > 0:
			text = fmt.Sprintf("%v/%v %s", done, total, text)
		case e.Notice.Method == service.Progress:
			text = cmp.Or(text, fmt.Sprint(done))
		}
		_, err := fmt.Fprintln(t.Err, term.Escape(e.Worker+": "+strings.TrimSpace(text)))
		return err
	}
	return f
}

// Report returns a job's results by worker: whole if verbose, and else just the
// values, or nil if there are none. It prints the failures, and then returns
// [term.ErrSilent].
func Report(t term.IO, job *jobs.Job, verbose bool) (json.RawMessage, error) {
	results, failure := job.Results()
	var values rawjson.Object
	for _, worker := range slices.Sorted(maps.Keys(results)) {
		result := results[worker]
		if verbose {
			values = append(values, rawjson.Member{Name: worker, Value: rawjson.Marshal(result)})
		} else if !result.Failed || !rawjson.IsNull(result.Result) {
			values = append(values, rawjson.Member{Name: worker, Value: result.Result})
		}
		if result.Failed && job.Status != jobs.Cancelled {
			fmt.Fprintln(t.Err, "error:", term.Escape(result.Task+": "+strings.Join(result.Errors, "\n")))
			failure = cmp.Or(failure, term.ErrSilent)
		}
	}
	if values == nil && !verbose {
		return nil, failure
	}
	return values.JSON(), failure
}

// JobDetails is one job in full, without its submitter's private note.
func JobDetails(job jobs.Job) json.RawMessage {
	job.Note = nil
	return rawjson.Marshal(job)
}

// JobRows lists jobs for a table.
func JobRows(list []*jobs.Job) json.RawMessage {
	type row struct {
		ID       string      `json:"id"`
		Service  string      `json:"service"`
		Task     string      `json:"task"`
		Status   jobs.Status `json:"status"`
		Workers  []string    `json:"workers"`
		Owner    string      `json:"owner"`
		Operator bool        `json:"operator"`
		Created  string      `json:"created"`
	}
	rows := []row{}
	for _, job := range list {
		r := row{job.ID, job.Service, job.Tool, job.Status, []string{}, job.Owner, job.Operator, job.Created.Format(time.RFC3339)}
		for _, run := range job.Runs {
			if run.Worker != "" {
				r.Workers = append(r.Workers, run.Worker)
			}
		}
		rows = append(rows, r)
	}
	return rawjson.Marshal(rows)
}

// Warn says what may surprise whoever gives an order: that it waits for a worker,
// or runs on one though its task is meant for all. The option is how to ask for all.
func Warn(ctx context.Context, t term.IO, workers *registry.Registry, order jobs.Order, option string) {
	target, err := workers.Resolve(ctx, order.Request.Service, order.Request.Name, order.Workers)
	if err != nil || slices.Contains(order.Workers, registry.All) {
		return // submitting it reports the error
	}
	for _, name := range target.Away {
		t.Warnf("%s", term.Escape("worker "+name+" is away: the job waits for it until its timeout"))
	}
	if target.Tool.OnAll && (!target.Each || len(target.Workers)+len(target.Away) == 1) {
		t.Warnf("%s", term.Escape(fmt.Sprintf("%s is meant to run on all workers (on_all), and this job runs on one: give %s", order.Request.Name, option)))
	}
}
