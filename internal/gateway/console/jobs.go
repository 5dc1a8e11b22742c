package console

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
)

const (
	// The list has the latest jobs, and older ones that have not ended.
	maxLatestJobs, maxOlderJobs = 50, 200

	jobsTimeout = 5 * time.Second
)

type jobRow struct {
	ID       string      `json:"id"`
	Service  string      `json:"service"`
	Task     string      `json:"task"`
	Owner    string      `json:"owner,omitempty"`
	Operator bool        `json:"operator,omitempty"`
	Status   jobs.Status `json:"status"`
	Workers  []string    `json:"workers,omitempty"`
	Created  time.Time   `json:"created"`
	Updated  time.Time   `json:"updated"`
	tasks.Summary
}

// A jobState is what a job's summary depends on.
type jobState struct {
	id     string
	status jobs.Status
}

func (c *Console) jobs(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	rows := []jobRow{}
	if c.config.Jobs == nil {
		return rawjson.Marshal(rows), nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), jobsTimeout)
	defer cancel()
	listed, err := c.listJobs(ctx)
	if err != nil {
		return nil, httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "cannot list the jobs: %v", err)
	}
	known, summaries := *cmp.Or(c.summaries.Load(), new(map[jobState]tasks.Summary)), map[jobState]tasks.Summary{}
	for _, j := range listed {
		row := jobRow{ID: j.ID, Service: j.Service, Task: j.Tool, Owner: j.Owner, Operator: j.Operator, Status: j.Status, Created: j.Created, Updated: j.Updated}
		for _, run := range j.Runs {
			if run.Worker != "" {
				row.Workers = append(row.Workers, run.Worker)
			}
		}
		state, ok := jobState{j.ID, j.Status}, false
		if row.Summary, ok = known[state]; !ok {
			row.Summary, err = tasks.Summarize(ctx, c.config.Jobs, c.config.Guard.Approvals(), j)
			ok = err == nil // else the next list tries again
		}
		if ok {
			summaries[state] = row.Summary
		}
		rows = append(rows, row)
	}
	c.summaries.Store(&summaries)
	return rawjson.Marshal(rows), nil
}

// listJobs gives the newest first. If there are too many older ones, those that
// have started are the ones to show.
func (c *Console) listJobs(ctx context.Context) ([]*jobs.Job, error) {
	latest, err := c.config.Jobs.List(ctx, maxLatestJobs)
	if err != nil {
		return nil, err
	}
	older, err := c.unfinished.List(ctx, c.config.Jobs)
	older = slices.DeleteFunc(older, func(j *jobs.Job) bool {
		return slices.ContainsFunc(latest, func(l *jobs.Job) bool { return l.ID == j.ID })
	})
	waiting := func(j *jobs.Job) int { return slices.Index([]jobs.Status{jobs.Queued, jobs.Held}, j.Status) }
	slices.SortFunc(older, func(a, b *jobs.Job) int { return cmp.Or(waiting(a)-waiting(b), a.Created.Compare(b.Created)) })
	listed := slices.Concat(latest, older[:min(len(older), maxOlderJobs)])
	slices.SortFunc(listed, func(a, b *jobs.Job) int { return b.Created.Compare(a.Created) })
	return listed, err
}
