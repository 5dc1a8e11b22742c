package console

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
)

const (
	maxLatestJobs = 50
	jobsTimeout   = 5 * time.Second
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
	listed, err := c.unfinished.WithLatest(ctx, c.config.Jobs, maxLatestJobs)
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
