package console

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	toolsPerPage = 100
	maxQuery     = 500
)

// tools answers with one page of the tools that fit q, service and kind.
func (c *Console) tools(r *http.Request, v viewer) (json.RawMessage, *httpjson.Failure) {
	view := c.config.Publisher.View(publish.Merged, v.Caller)
	s := publish.Derive(view, func() (*toolIndex, int) { return newToolIndex(view.Entries(publish.Tools), view.SearchIndex) })
	query := r.URL.Query()
	words, svc, kind := query.Get("q"), query.Get("service"), query.Get("kind")
	found := s.find(words[:min(len(words), maxQuery)], func(row *toolRow) bool {
		return (svc == "" || row.Service == svc) && row.is(kind)
	})
	offset, _ := strconv.Atoi(query.Get("offset"))
	page := found[min(max(offset, 0), len(found)):]
	return rawjson.Marshal(struct {
		All      int        `json:"all"`
		Found    int        `json:"found"`
		Services []string   `json:"services"`
		Tools    []*toolRow `json:"tools"`
	}{len(s.rows), len(found), s.services, page[:min(len(page), toolsPerPage)]}), nil
}

func (row *toolRow) is(kind string) bool {
	switch kind {
	case "read_only":
		return row.ReadOnly
	case "writes":
		return !row.ReadOnly
	case "destructive":
		return row.Destructive
	}
	return true
}

type toolDetail struct {
	Name    string         `json:"name"`
	Service string         `json:"service"`
	Task    string         `json:"task"`
	Def     rawjson.Object `json:"def"`
	Tags    []string       `json:"tags,omitempty"`
	// The rest are the rules in force for the viewer.
	Rule             string                    `json:"rule,omitempty"`
	Approvers        []string                  `json:"approvers,omitempty"`
	Conditions       []string                  `json:"conditions,omitempty"`
	Refusal          string                    `json:"refusal,omitempty"`
	RateLimits       []string                  `json:"rate_limits,omitempty"`
	Guardrails       []service.Guardrail       `json:"guardrails,omitempty"`
	ResultGuardrails []service.ResultGuardrail `json:"result_guardrails,omitempty"`
}

func (c *Console) tool(r *http.Request, v viewer) (json.RawMessage, *httpjson.Failure) {
	svc, task := r.URL.Query().Get("service"), r.URL.Query().Get("task")
	for _, e := range c.config.Publisher.View(publish.Merged, v.Caller).Entries(publish.Tools) {
		if e.Service != svc || e.ShortName != task {
			continue
		}
		rules := c.config.Guard.Outline(v.Caller, service.CallTool, svc, e.OwnName)
		d := toolDetail{
			Name: e.Name, Service: svc, Task: task, Def: e.Tool.Def.With("inputSchema", e.InputSchema()), Tags: e.Tool.Tags,
			Rule: rules.Rule, Approvers: rules.Approvers, Conditions: rules.Conditions, Refusal: rules.Reason, RateLimits: rules.RateLimits,
		}
		d.Guardrails, d.ResultGuardrails = c.config.Guard.Guardrails(v.Caller, svc, e.Tool)
		return rawjson.Marshal(d), nil
	}
	return nil, httpjson.Fail(http.StatusNotFound, "not_found", "there is no such tool among those that you may use")
}
