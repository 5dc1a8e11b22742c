package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A replayReport is the JSON of toolfab check --replay.
type replayReport struct {
	Same    int            `json:"same"`
	Changed []*replayGroup `json:"changed"`
	// Unjudged counts the calls that cannot be judged, by what is missing.
	Unjudged struct {
		Arguments int `json:"arguments"`
		Claims    int `json:"claims"`
		Tool      int `json:"tool"`
	} `json:"unjudged"`

	groups map[replayKey]*replayGroup
}

// A replayGroup is one user's calls whose verdict one rule would change in one way.
type replayGroup struct {
	replayKey
	Count int `json:"count"`
	// Calls are the first few.
	Calls []replayedCall `json:"calls"`
}

type replayKey struct {
	Rule string `json:"rule"`
	User string `json:"user"`
	Was  string `json:"was"`
	Now  string `json:"now"`
}

type replayedCall struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Service string    `json:"service"`
	Tool    string    `json:"task"`
}

// How many calls of a group are listed.
const (
	replayedAsText = 5
	replayedAsJSON = 1000
)

// runReplay judges each call of the audit log by the inventory on disk.
func (c *check) runReplay() error {
	report := &replayReport{Changed: []*replayGroup{}, groups: map[replayKey]*replayGroup{}}
	for e, err := range audit.Rows(audit.FilesOf(c.inv).Events()) {
		if err != nil {
			c.t.Warnf("%v", err)
		} else if wasJudged(e) {
			c.replayCall(e, report)
		}
	}
	slices.SortFunc(report.Changed, func(a, b *replayGroup) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.User, b.User), cmp.Compare(a.Was, b.Was), cmp.Compare(a.Now, b.Now))
	})
	if c.json {
		return c.printJSON(report)
	}
	return report.print(c.t.Out)
}

// wasJudged leaves out previews, completions, and the gateway's own tools.
func wasJudged(e audit.Event) bool {
	own := e.Service == builtin.Name && (e.Tool == "search_tools" || e.Tool == "read_result")
	return e.Service != "" && e.Method != service.Complete && !e.Preview && !own
}

func (c *check) replayCall(e audit.Event, report *replayReport) {
	s := c.services.Get(e.Service)
	if s == nil || e.Method == service.CallTool && s.Catalog().Tool(e.Tool) == nil {
		report.Unjudged.Tool++
		return
	}
	req := &service.Request{Method: e.Method, Service: e.Service, Name: e.Tool, Hosts: e.Hosts, Caller: service.Caller{User: e.User, Groups: e.Groups, Client: e.Client}}
	whole := rawjson.IsObject(e.Arguments) && !e.Masked && !bytes.Contains(e.Arguments, []byte(secret.Hidden))
	if whole {
		req.Args = e.Arguments
	}
	plan := c.plan(req)
	switch args, claims := plan.Reads(e.Hosts != nil); {
	case claims:
		report.Unjudged.Claims++
	case args && !whole && e.Method != service.ReadResource && e.Method != service.Subscribe && !plan.Visibility().Hidden:
		report.Unjudged.Arguments++
	default:
		report.add(e, plan.Judge(req, e.Time))
	}
}

func (r *replayReport) add(e audit.Event, v service.Verdict) {
	key := replayKey{Rule: v.Rule, User: e.User, Was: inventory.Allow, Now: verdictWord(v)}
	switch {
	case e.Outcome == service.Hidden || e.Outcome == service.Rejected:
		key.Was = inventory.Reject
	case e.Approval != "", e.Outcome == service.Limited && key.Now == inventory.Approve: // a rate limit comes before approval
		key.Was = inventory.Approve
	}
	if key.Was == key.Now {
		r.Same++
		return
	}
	group := r.groups[key]
	if group == nil {
		group = &replayGroup{replayKey: key}
		r.groups[key], r.Changed = group, append(r.Changed, group)
	}
	group.Count++
	if len(group.Calls) < replayedAsJSON {
		group.Calls = append(group.Calls, replayedCall{e.ID, e.Time, e.Service, e.Tool})
	}
}

func (r *replayReport) print(out io.Writer) error {
	w, changed := bufio.NewWriter(out), 0
	for i, g := range r.Changed {
		if i == 0 || g.Rule != r.Changed[i-1].Rule {
			fmt.Fprintln(w, oneLine(cmp.Or(g.Rule, "no rule")))
		}
		fmt.Fprintln(w, oneLine(fmt.Sprintf("  %s: %s from %s to %s", cmp.Or(g.User, "anonymous"), count(g.Count, "call"), g.Was, g.Now)))
		for _, call := range g.Calls[:min(len(g.Calls), replayedAsText)] {
			fmt.Fprintln(w, oneLine(fmt.Sprintf("    %s  %s  %s %s", when(call.Time), call.ID, call.Service, call.Tool)))
		}
		if g.Count > replayedAsText {
			fmt.Fprintf(w, "    and %d more\n", g.Count-replayedAsText)
		}
		changed += g.Count
	}
	fmt.Fprintf(w, "%s would change, and %d would not.\n", count(changed, "call"), r.Same)
	for _, part := range []struct {
		calls int
		why   string
	}{
		{r.Unjudged.Arguments, "the rules read arguments that were not recorded, or were masked (gateway.audit.arguments)"},
		{r.Unjudged.Claims, "the rules read claims, which are never recorded"},
		{r.Unjudged.Tool, "the tool is not on offer now"},
	} {
		if part.calls > 0 {
			fmt.Fprintf(w, "%s cannot be judged: %s.\n", count(part.calls, "call"), part.why)
		}
	}
	return w.Flush()
}
