package console

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

const maxChanges = 200

type runningCall struct {
	audit.Event
	NeedsApproval bool `json:"needs_approval,omitempty"`
}

func (c *Console) calls(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	now := time.Now()
	events := c.history.Running(now)
	running := []runningCall{}
	for _, e := range events[:min(len(events), historySize)] {
		// A call's start is reported before any rule has been applied.
		rules := c.config.Guard.Outline(service.Caller{User: e.User, Groups: e.Groups}, e.Method, e.Service, e.Tool)
		e.Rule, e.DurationMS = rules.Rule, float64(now.Sub(e.Time).Milliseconds())
		running = append(running, runningCall{e, rules.Approvers != nil})
	}
	return rawjson.Marshal(struct {
		Running []runningCall `json:"running"`
		Ended   []audit.Event `json:"ended,omitempty"`
	}{running, c.history.Ended(r.URL.Query().Get("only") == "trouble")}), nil
}

type lockReport struct {
	Held    int            `json:"held"`
	Changes []guard.Change `json:"changes,omitempty"`
}

// lock counts the tools that the lock withholds and, unless brief, shows their diffs.
func (c *Console) lock(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	report := c.drift.get(c.config.Publisher.View(publish.Merged, service.Caller{}), func() lockReport {
		held := slices.DeleteFunc(c.config.Guard.Drift(), func(change guard.Change) bool { return change.Kind == guard.ToolRemoved })
		return lockReport{len(held), slices.Clone(held[:min(len(held), maxChanges)])}
	})
	if r.URL.Query().Has("brief") {
		report.Changes = nil
	}
	return rawjson.Marshal(report), nil
}

const (
	maxJobs     = 50
	jobsTimeout = 5 * time.Second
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
	ctx, cancel := context.WithTimeout(r.Context(), jobsTimeout)
	defer cancel()
	listed, err := c.config.Jobs.List(ctx, maxJobs)
	if err != nil {
		return nil, httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "cannot list the jobs: %v", err)
	}
	for _, j := range listed {
		row := jobRow{ID: j.ID, Service: j.Service, Task: j.Tool, Owner: j.Owner, Operator: j.Operator, Status: j.Status, Created: j.Created, Updated: j.Updated}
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
