package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

type auditQuery struct {
	id, user, group, service, tool string
	errorText                      string
	since, until, summary          string
	outcomes                       []string
	last                           int
	json, observed                 bool

	from, to time.Time
}

func auditCommand(t term.IO) *cobra.Command {
	var q auditQuery
	cmd := &cobra.Command{
		Use:     "audit [ID]",
		Short:   "Show who called what, which rule decided, and how it ended",
		Long:    "Show who called what, which rule decided, and how it ended.\n\nID picks one call, by the id in its error or that of its task or approval.\nFor a script, it also shows the calls that the script made.",
		Example: "  toolfab audit k3v7qw2mxa-1f\n  toolfab audit --error \"does not exist\"\n  toolfab audit --summary user --since 7d\n  toolfab audit --user alice --since 2h\n  toolfab audit --outcome rejected,hidden --json",
		Args:    cobra.MaximumNArgs(1),
	}
	o := &operator{t: t}
	inventoryFlag(cmd, &o.path)
	flags := cmd.Flags()
	flags.StringVar(&q.user, "user", "*", "only users that match a `glob`")
	flags.StringVar(&q.service, "service", "*", "only services that match a `glob`")
	flags.StringVar(&q.tool, "task", "*", "only tools, prompts and resources that match a `glob`")
	flags.StringSliceVar(&q.outcomes, "outcome", nil, "only these outcomes: "+strings.Join(outcomeNames(), ", "))
	flags.StringVar(&q.since, "since", "", "only since a `time`: 2h, 7d, 2026-01-31 or RFC 3339")
	flags.StringVar(&q.until, "until", "", "only before a `time`, written as for --since; a date includes its whole day")
	flags.StringVar(&q.group, "group", "", "only users in a group that matches a `glob`")
	flags.StringVar(&q.errorText, "error", "", "only calls whose recorded error contains this `text`, ignoring case")
	flags.StringVar(&q.summary, "summary", "", "count the calls by `key`: user, service or task")
	flags.IntVar(&q.last, "last", 0, "only the last `N` that match")
	flags.BoolVar(&q.observed, "observed", false, "only calls that a rule with mode: observe would have acted on")
	flags.BoolVar(&q.json, "json", false, "print the log's JSON lines, of which a task or a held call may have several")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			q.id = args[0]
		}
		if err := q.prepare(); err != nil {
			return err
		}
		inv, whole, err := o.loadRunning()
		if err != nil {
			return err
		}
		if !whole {
			t.Warnf("until the inventory is fixed, gateway.audit.file is ignored and this reads %s", audit.FilesOf(inv).Path)
		} else if q.errorText != "" && !inv.Gateway.Audit.Errors {
			t.Warnf("error texts are not being recorded: set gateway.audit.errors to true")
		}
		if output := inv.Gateway.Audit.Output; output != "file" {
			t.Warnf("gateway.audit.output is %s, so new calls are in no file", output)
		}
		return q.run(t, audit.FilesOf(inv))
	}
	return cmd
}

func outcomeNames() (names []string) {
	for _, outcome := range service.Outcomes() {
		names = append(names, string(outcome))
	}
	return names
}

func (q *auditQuery) prepare() error {
	for _, outcome := range q.outcomes {
		if !slices.Contains(outcomeNames(), outcome) {
			return fmt.Errorf("--outcome %q is not one of %s%s", outcome, strings.Join(outcomeNames(), ", "), names.Hint(outcome, outcomeNames()))
		}
	}
	if q.summary != "" && summaryKeys[q.summary] == nil {
		return fmt.Errorf("--summary %q is not one of user, service, task", q.summary)
	}
	var err error
	if q.from, err = parseMoment("--since", q.since, 0); err != nil {
		return err
	}
	if q.to, err = parseMoment("--until", q.until, 1); err == nil && q.until != "" && q.to.Before(q.from) {
		return fmt.Errorf("--until %s is before --since %s: swap them", q.until, q.since)
	}
	return err
}

// parseMoment reads a time or an age. It adds the days to a bare date.
func parseMoment(flag, text string, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if ago, err := inventory.ParseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, text, time.Local); err == nil {
		return day.AddDate(0, 0, days), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %q is not a time such as 2h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z", flag, text)
}

func (q *auditQuery) picks(e audit.Event) bool {
	inGroup := q.group == "" || slices.ContainsFunc(e.Groups, func(group string) bool { return names.Match(q.group, group) })
	inPeriod := !e.Time.Before(q.from) && (q.until == "" || e.Time.Before(q.to))
	hasText := strings.Contains(strings.ToLower(e.Error), strings.ToLower(q.errorText))
	return inGroup && inPeriod && hasText && names.Match(q.user, e.User) && names.Match(q.service, e.Service) && names.Match(q.tool, e.Tool) &&
		(!q.observed || e.Observed != nil) && (q.outcomes == nil || slices.Contains(q.outcomes, string(e.Outcome)))
}

// calls yields those that the query picks, and warns of lines that cannot be read.
func (q *auditQuery) calls(t term.IO, files audit.Files) iter.Seq[audit.Event] {
	events := files.Events()
	if q.id != "" {
		events = audit.About(q.id, events)
	}
	if !q.json || q.summary != "" {
		events = audit.Rows(events)
	}
	return func(yield func(audit.Event) bool) {
		var tail []audit.Event
		for e, err := range events {
			switch {
			case err != nil:
				t.Warnf("%v", err)
			case !q.picks(e):
			case q.last > 0:
				tail = append(tail[max(0, len(tail)-q.last+1):], e)
			case !yield(e):
				return
			}
		}
		slices.Values(tail)(yield)
	}
}

func (q *auditQuery) run(t term.IO, files audit.Files) error {
	if q.summary != "" {
		return q.printSummary(t, summarize(q.calls(t, files), summaryKeys[q.summary]))
	}
	out := bufio.NewWriter(t.Out)
	found := false
	for e := range q.calls(t, files) {
		if err := q.print(out, e); err != nil {
			return err
		}
		found = true
	}
	if !found && q.id != "" {
		return fmt.Errorf("no call in %s has the id %q: it may still run, or be in another gateway's log. To search by an error's words, use --error", files.Path, q.id)
	} else if !found && !q.json {
		fmt.Fprintf(t.Err, "No call in %s matches.\n", files.Path)
	}
	return out.Flush()
}

// print has columns of fixed width, so that a long log needs no memory.
func (q *auditQuery) print(out io.Writer, e audit.Event) error {
	line := string(rawjson.Marshal(e))
	if !q.json {
		notes := e.Rule + approvalNote(e) + observedNote(e) + failureNote(e)
		line = oneLine(strings.TrimSpace(fmt.Sprintf("%s  %-14s  %-14s  %-12s  %-13s  %8.1fms  %-28s  %s",
			when(e.Time), e.ID, cmp.Or(e.Client, "-"), cmp.Or(e.User, "-"), e.Outcome, e.DurationMS, e.Service+" "+e.Tool, strings.TrimSpace(notes+" "+string(e.Arguments)))))
	}
	_, err := fmt.Fprintln(out, line)
	return err
}

// approvalNote says who decided what.
func approvalNote(e audit.Event) string {
	switch {
	case e.Preview:
		return ", preview for approval " + e.Approval
	case e.WithdrawnBy != "":
		return ", withdrawn by " + e.WithdrawnBy
	case e.Decision == service.DecisionWithdrawn:
		return ", withdrawn as its job was cancelled or a user was disabled"
	case e.Approver == "":
		return ""
	case e.Decision == "": // a line of an earlier release
		return ", decided by " + e.Approver
	}
	return fmt.Sprintf(", decided by %s: %s", e.Approver, e.Decision)
}

func observedNote(e audit.Event) string {
	var note strings.Builder
	for _, o := range e.Observed {
		fmt.Fprintf(&note, " (%s would %s)", o.Rule, o.Would)
	}
	return note.String()
}

func failureNote(e audit.Event) (note string) {
	if e.Code != 0 {
		note = fmt.Sprintf(" code %d", e.Code)
	}
	if e.Error != "" {
		note += " error: " + e.Error
	}
	return note
}
