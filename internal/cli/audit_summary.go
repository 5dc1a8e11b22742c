package cli

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/service"
)

// A summaryKey has the members that --summary counts by.
type summaryKey struct {
	User    string `json:"user,omitempty"`
	Service string `json:"service,omitempty"`
	Task    string `json:"task,omitempty"`
}

func (k summaryKey) String() string { return strings.TrimSpace(k.User + k.Service + " " + k.Task) }

var summaryKeys = map[string]func(audit.Event) summaryKey{
	"user":    func(e audit.Event) summaryKey { return summaryKey{User: e.User} },
	"service": func(e audit.Event) summaryKey { return summaryKey{Service: e.Service} },
	"task":    func(e audit.Event) summaryKey { return summaryKey{Service: e.Service, Task: e.Tool} },
}

type summaryRow struct {
	summaryKey
	Calls    int                     `json:"calls"`
	Outcomes map[service.Outcome]int `json:"outcomes"`
	TotalMS  float64                 `json:"total_ms"`
	MaxMS    float64                 `json:"max_ms"`
	Last     time.Time               `json:"last"`
}

// summarize counts calls by key, the busiest first.
func summarize(calls iter.Seq[audit.Event], keyOf func(audit.Event) summaryKey) []*summaryRow {
	rows, byKey := []*summaryRow{}, map[summaryKey]*summaryRow{}
	for e := range calls {
		row := byKey[keyOf(e)]
		if row == nil {
			row = &summaryRow{summaryKey: keyOf(e), Outcomes: map[service.Outcome]int{}}
			rows, byKey[row.summaryKey] = append(rows, row), row
		}
		row.Calls++
		row.Outcomes[e.Outcome]++
		row.TotalMS, row.MaxMS = row.TotalMS+e.DurationMS, max(row.MaxMS, e.DurationMS)
		if e.Time.After(row.Last) {
			row.Last = e.Time
		}
	}
	slices.SortFunc(rows, func(a, b *summaryRow) int { return cmp.Or(b.Calls-a.Calls, cmp.Compare(a.String(), b.String())) })
	return rows
}

func (q *auditQuery) printSummary(t term.IO, rows []*summaryRow) error {
	if q.json {
		return t.PrintJSON(rawjson.Marshal(rows))
	}
	table := [][]string{{strings.ToUpper(q.summary), "CALLS", "MEAN", "SLOWEST", "LAST", "OUTCOMES"}}
	for _, row := range rows {
		var outcomes []string
		for _, outcome := range slices.Sorted(maps.Keys(row.Outcomes)) {
			outcomes = append(outcomes, fmt.Sprintf("%d %s", row.Outcomes[outcome], outcome))
		}
		table = append(table, []string{
			row.String(), strconv.Itoa(row.Calls), fmt.Sprintf("%.1fms", row.TotalMS/float64(row.Calls)), fmt.Sprintf("%.1fms", row.MaxMS),
			when(row.Last), strings.Join(outcomes, ", "),
		})
	}
	return printTable(t.Out, table)
}
