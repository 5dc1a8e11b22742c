package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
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
	user, service, tool, since string
	outcomes                   []string
	last                       int
	json, observed             bool

	from time.Time
}

func auditCommand(t term.IO) *cobra.Command {
	var q auditQuery
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show who called what, which rule decided, and how it ended",
		Example: "  toolfab audit --user alice --since 2h\n  toolfab audit --outcome rejected,hidden --json",
		Args:    cobra.NoArgs,
	}
	var path string
	inventoryFlag(cmd, &path)
	flags := cmd.Flags()
	flags.StringVar(&q.user, "user", "*", "only users that match a `glob`")
	flags.StringVar(&q.service, "service", "*", "only services that match a `glob`")
	flags.StringVar(&q.tool, "task", "*", "only tools, prompts and resources that match a `glob`")
	flags.StringSliceVar(&q.outcomes, "outcome", nil, "only these outcomes: "+strings.Join(outcomeNames(), ", "))
	flags.StringVar(&q.since, "since", "", "only since a `time`: 2h, 7d, 2026-01-31 or RFC 3339")
	flags.IntVar(&q.last, "last", 0, "only the last `N` that match")
	flags.BoolVar(&q.observed, "observed", false, "only calls that a rule with mode: observe would have acted on")
	flags.BoolVar(&q.json, "json", false, "print the log's JSON lines, of which a task or a held call may have several")
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := q.prepare(); err != nil {
			return err
		}
		inv, err := inventory.Load(path)
		if err != nil {
			return err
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
	if q.since == "" {
		return nil
	}
	if ago, err := inventory.ParseDuration(q.since); err == nil {
		q.from = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if from, err := time.ParseInLocation(layout, q.since, time.Local); err == nil {
			q.from = from
			return nil
		}
	}
	return fmt.Errorf("--since %q is not a time such as 2h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z", q.since)
}

func (q *auditQuery) picks(e audit.Event) bool {
	return names.Match(q.user, e.User) && names.Match(q.service, e.Service) && names.Match(q.tool, e.Tool) &&
		(!q.observed || e.Observed != nil) && !e.Time.Before(q.from) && (q.outcomes == nil || slices.Contains(q.outcomes, string(e.Outcome)))
}

func (q *auditQuery) run(t term.IO, files audit.Files) error {
	out := bufio.NewWriter(t.Out)
	var tail []audit.Event
	found := false
	events := files.Events()
	if !q.json {
		events = audit.Rows(events)
	}
	for e, err := range events {
		switch {
		case err != nil:
			t.Warnf("%v", err)
		case !q.picks(e):
		case q.last > 0:
			tail, found = append(tail[max(0, len(tail)-q.last+1):], e), true
		default:
			if err := q.print(out, e); err != nil {
				return err
			}
			found = true
		}
	}
	for _, e := range tail {
		if err := q.print(out, e); err != nil {
			return err
		}
	}
	if !found && !q.json {
		fmt.Fprintf(t.Err, "No call in %s matches.\n", files.Path)
	}
	return out.Flush()
}

// print has columns of fixed width, so that a long log needs no memory.
func (q *auditQuery) print(out io.Writer, e audit.Event) error {
	line := string(rawjson.Marshal(e))
	if !q.json {
		notes := e.Rule + approvalNote(e) + observedNote(e)
		line = oneLine(strings.TrimSpace(fmt.Sprintf("%s  %-12s  %-13s  %8.1fms  %-28s  %s",
			when(e.Time), cmp.Or(e.User, "-"), e.Outcome, e.DurationMS, e.Service+" "+e.Tool, strings.TrimSpace(notes+" "+string(e.Arguments)))))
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
