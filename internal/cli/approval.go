package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

type approvalCommands struct {
	t          term.IO
	url, token string
	json       bool
}

func approvalCommand(t term.IO) *cobra.Command {
	c := &approvalCommands{t: t}
	cmd := &cobra.Command{Use: "approval", Short: "List, approve and deny the calls that a gateway holds"}
	cmd.Example = "  toolfab approval list --url https://tools.example --auth $TOKEN\n  toolfab approval approve 4f7kq2m4xw5a"
	cmd.PersistentFlags().StringVar(&c.url, "url", "http://"+inventory.Default().Gateway.Listen, "the gateway's `URL`")
	cmd.PersistentFlags().StringVar(&c.token, "auth", "", "your own `token` (default: $"+auth.TokenVariable+")")
	cmd.PersistentFlags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.AddCommand(
		&cobra.Command{Use: "list", Short: "List the held calls that you made or may decide, and unused approvals", Args: cobra.NoArgs, RunE: c.list},
		c.decide("approve", "Let a held call run, once"),
		c.decide("deny", "Refuse a held call, revoke an unused approval, or withdraw your own call"),
	)
	return cmd
}

func (c *approvalCommands) list(cmd *cobra.Command, _ []string) error {
	var list approval.List
	if err := exchange(cmd.Context(), c, http.MethodGet, "", nil, &list); err != nil {
		return err
	}
	if c.json {
		return c.t.PrintJSON(rawjson.Marshal(list.Approvals))
	}
	if len(list.Approvals) == 0 {
		fmt.Fprintln(c.t.Err, "No call awaits your approval.")
	}
	for _, r := range list.Approvals {
		printRequest(c.t.Out, r)
	}
	return nil
}

func printRequest(out io.Writer, r approval.Info) {
	say := func(format string, args ...any) { fmt.Fprintln(out, oneLine(fmt.Sprintf(format, args...))) }
	// A bar starts each line, so that none can pass for one of this command's.
	quote := func(text string) {
		for line := range strings.Lines(text) {
			say("    | %s", strings.TrimSuffix(line, "\n"))
		}
	}
	say("%s  %s asks for %s of %s (expires %s)", r.ID, r.User, r.Tool, r.Service, when(r.Expires))
	if r.Status == approval.Approved {
		say("  approved by %s, and not used yet: toolfab approval deny revokes it", r.DecidedBy)
	}
	if r.Hosts != nil {
		say("  %s: %s", count(len(r.Hosts), "host"), strings.Join(r.Hosts, ", "))
	}
	if r.Workers != nil {
		say("  runs on: %s", strings.Replace(strings.Join(r.Workers, ", "), ", "+registry.AnotherGateway, " or "+registry.AnotherGateway, 1))
	}
	for _, part := range (rawjson.Object{{Name: "arguments", Value: r.Arguments}, {Name: "defaults", Value: r.Defaults}, {Name: "answers", Value: r.Answers}}) {
		if len(part.Value) > 0 {
			say("  %s: %s", part.Name, part.Value)
		}
	}
	arguments, _ := rawjson.Parse(r.Arguments)
	for _, m := range arguments {
		if text, _ := rawjson.Unquote(m.Value); strings.Contains(text, "\n") {
			say("  the lines of %q:", m.Name)
			quote(text)
		}
	}
	if p := r.Preview; p != nil {
		note := ""
		if p.Failed {
			note = " failed"
		} else if p.Truncated {
			note = ", cut short"
		}
		say("  preview with %s%s:", p.Arguments, note)
		quote(p.Text)
	}
}

func (c *approvalCommands) decide(verb, short string) *cobra.Command {
	var decision approval.Decision
	cmd := &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var r approval.Info
			if err := exchange(cmd.Context(), c, http.MethodPost, "/"+url.PathEscape(args[0])+"/"+verb, rawjson.Marshal(decision), &r); err != nil {
				return err
			}
			if c.json {
				return c.t.PrintJSON(rawjson.Marshal(r))
			}
			_, err := fmt.Fprintln(c.t.Out, oneLine(fmt.Sprintf("%s is %s: %s of %s, for %s", r.ID, r.State(), r.Tool, r.Service, r.User)))
			return err
		},
	}
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "`text` for the record, which a denied caller is told")
	return cmd
}

// endpoint takes the gateway's URL with or without /mcp and a service.
func (c *approvalCommands) endpoint() (*url.URL, error) {
	u, err := url.Parse(c.url)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--url must start with http:// or https://")
	}
	base := strings.TrimSuffix(u.Path, "/") + "/"
	if i := strings.LastIndex(base, "/mcp/"); i >= 0 {
		base = base[:i]
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(base, "/") + approval.Path}, nil
}

func exchange[Reply any](ctx context.Context, c *approvalCommands, method, path string, body []byte, reply *Reply) error {
	endpoint, err := c.endpoint()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, endpoint.String()+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if bearer := strings.TrimSpace(cmp.Or(c.token, os.Getenv(auth.TokenVariable))); bearer != "" {
		req.Header.Set("Authorization", discover.Bearer(bearer))
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("cannot reach %s (%w): check --url", endpoint.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(resp.Body, 256<<20))
	var failure httpjson.Failure
	switch {
	case resp.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("the gateway needs a valid token of your own: pass --auth, or set %s", auth.TokenVariable)
	case resp.StatusCode == http.StatusOK && decoder.Decode(reply) == nil:
		return nil
	case decoder.Decode(&failure) == nil && failure.Description != "":
		return errors.New(oneLine(failure.Description))
	}
	return fmt.Errorf("%s answered with status %d, and not as a Toolfab gateway would: check --url", endpoint, resp.StatusCode)
}
