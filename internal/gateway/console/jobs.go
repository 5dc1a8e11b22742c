package console

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

const (
	maxJobs      = 50
	jobsPatience = 5 * time.Second
)

type jobRow struct {
	ID       string      `json:"id"`
	Service  string      `json:"service"`
	Task     string      `json:"task"`
	Owner    string      `json:"owner,omitempty"`
	Operator bool        `json:"operator,omitempty"`
	Rule     string      `json:"rule,omitempty"`
	Status   jobs.Status `json:"status"`
	Workers  []string    `json:"workers,omitempty"`
	Created  time.Time   `json:"created"`
	Updated  time.Time   `json:"updated"`
}

func (c *Console) jobs(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	rows := []jobRow{}
	if c.config.Jobs == nil {
		return rawjson.Marshal(rows), nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), jobsPatience)
	defer cancel()
	listed, err := c.config.Jobs.List(ctx, maxJobs)
	if err != nil {
		return nil, httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "cannot list the jobs: %v", err)
	}
	for _, j := range listed {
		row := jobRow{ID: j.ID, Service: j.Service, Task: j.Task, Owner: j.Owner, Operator: j.Operator, Status: j.Status, Created: j.Created, Updated: j.Updated}
		for _, run := range j.Runs {
			if run.Worker != "" {
				row.Workers = append(row.Workers, run.Worker)
			}
		}
		rows = append(rows, row)
	}
	c.addRules(ctx, rows)
	return rawjson.Marshal(rows), nil
}

// addRules names the policy rule of each job that came through a gateway. A job
// does not store its rule, so its request is judged again when it is first listed.
func (c *Console) addRules(ctx context.Context, rows []jobRow) {
	var known map[string]string
	if last := c.jobRules.Load(); last != nil {
		known = *last
	}
	rules := map[string]string{}
	for i, row := range rows {
		rule, ok := known[row.ID]
		if !ok && !row.Operator {
			req, err := c.config.Jobs.Request(ctx, row.ID)
			if err != nil {
				continue // it has just expired
			}
			rule = c.config.Guard.Outline(req.Caller, req.Method, req.Service, req.Name).Rule
		}
		rules[row.ID], rows[i].Rule = rule, rule
	}
	c.jobRules.Store(&rules)
}
