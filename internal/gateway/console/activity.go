package console

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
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
		if e.Decision == "" { // a call's start is reported before any rule has been applied
			e.Rule = c.config.Guard.Outline(service.Caller{User: e.User, Groups: e.Groups}, e.Method, e.Service, e.Tool).Rule
		}
		e.DurationMS = float64(now.Sub(e.Time).Milliseconds())
		running = append(running, runningCall{e, e.Decision == service.DecisionPending})
	}
	only := r.URL.Query().Get("only")
	ended := c.history.Ended(only == "trouble")
	if only == "observed" {
		running, ended = running[:0], c.history.Observed()
	}
	return rawjson.Marshal(struct {
		Running []runningCall `json:"running"`
		Ended   []audit.Event `json:"ended,omitempty"`
	}{running, ended}), nil
}

type lockReport struct {
	Held    int            `json:"held"`
	Changes []guard.Change `json:"changes,omitempty"`
}

// lock counts the tools that the lock withholds and, unless brief, shows their diffs.
func (c *Console) lock(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	// Any change to a service, a rule or the lock makes a new view.
	report := publish.Derive(c.config.Publisher.View(publish.Merged, service.Caller{}), func() (_ lockReport, size int) {
		held := slices.DeleteFunc(c.config.Guard.Drift(), func(change guard.Change) bool { return change.Kind == guard.ToolRemoved })
		shown := slices.Clone(held[:min(len(held), maxChanges)])
		for _, change := range shown {
			size += len(change.Diff)
		}
		return lockReport{len(held), shown}, size
	})
	if r.URL.Query().Has("brief") {
		report.Changes = nil
	}
	return rawjson.Marshal(report), nil
}
