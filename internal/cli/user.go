package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/service"
)

type userCommands struct {
	t      term.IO
	path   string
	asJSON bool

	// These are set while a command runs.
	users *auth.Users
	kinds []holdingKind
	alone bool // no gateway runs
}

// A userRow is a user in --json.
type userRow struct {
	User     string    `json:"user"`
	Disabled bool      `json:"disabled"`
	Since    time.Time `json:"disabled_at,omitzero"`
	Holds    []holding `json:"holds"`
}

func (r *userRow) status() string {
	if r.Disabled {
		return "disabled " + when(r.Since)
	}
	return "enabled"
}

func userCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{Use: "user", Short: "See what users hold, and disable those who leave"}
	c := &userCommands{t: t}
	inventoryFlag(cmd, &c.path)
	list := &cobra.Command{Use: "list", Short: "List the users who hold anything, or are disabled", Args: cobra.NoArgs, RunE: c.with(c.list)}
	show := &cobra.Command{Use: "show USER", Short: "List all that a user holds", Args: cobra.ExactArgs(1), RunE: c.with(c.show)}
	for _, reader := range []*cobra.Command{list, show} {
		reader.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	}
	cmd.AddCommand(list, show, &cobra.Command{
		Use:     "disable USER",
		Short:   "Refuse a user on every gateway, and end all that they hold",
		Example: "  toolfab user disable alice@example.com",
		Args:    cobra.ExactArgs(1), RunE: c.with(c.disable),
	}, &cobra.Command{Use: "enable USER", Short: "Let a disabled user sign in again", Args: cobra.ExactArgs(1), RunE: c.with(c.enable)})
	return cmd
}

// with opens the stores for one command. With no gateway running, it runs the
// inventory's broker itself for that long.
func (c *userCommands) with(run func(ctx context.Context, user string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		user := strings.Join(args, "")
		if len(args) > 0 && strings.TrimSpace(user) == "" {
			return errors.New("the user's name is empty: toolfab user list shows the names")
		}
		b, inv, _, err := (&operator{t: c.t, path: c.path}).openStores(cmd.Context())
		if err != nil {
			return err
		}
		defer b.Close()
		return withHoldings(cmd.Context(), inv, b, func(kinds []holdingKind) error {
			c.users, c.kinds, c.alone = auth.NewUsers(b), kinds, b.Embedded()
			return run(cmd.Context(), user)
		})
	}
}

// rows returns, by name, everyone who holds anything or has ever been disabled.
func (c *userCommands) rows(ctx context.Context) (map[string]*userRow, error) {
	disablements, err := c.users.Disablements(ctx)
	if err != nil {
		return nil, err
	}
	rows := map[string]*userRow{}
	row := func(user string) *userRow {
		rows[user] = cmp.Or(rows[user], &userRow{User: user, Holds: []holding{}})
		return rows[user]
	}
	for user, d := range disablements {
		if r := row(user); d.InForce() {
			r.Disabled, r.Since = true, d.At
		}
	}
	for _, kind := range c.kinds {
		held, err := kind.list(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing %ss: %w", kind.name, err)
		}
		slices.SortStableFunc(held, func(a, b holding) int { return a.Created.Compare(b.Created) })
		for _, h := range held {
			r := row(h.User)
			h.Kind = kind.name
			r.Holds = append(r.Holds, h)
		}
	}
	return rows, nil
}

// summary counts holdings by kind, as in "2 logins, 1 token".
func (c *userCommands) summary(held []holding) string {
	counts := map[string]int{}
	for _, h := range held {
		counts[h.Kind]++
	}
	var parts []string
	for _, kind := range c.kinds {
		if n := counts[kind.name]; n > 0 {
			parts = append(parts, count(n, kind.name))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func (c *userCommands) list(ctx context.Context, _ string) error {
	byName, err := c.rows(ctx)
	if err != nil {
		return err
	}
	rows, table := []*userRow{}, [][]string{{"USER", "STATUS", "HOLDS"}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		r := byName[name]
		rows, table = append(rows, r), append(table, []string{name, r.status(), c.summary(r.Holds)})
	}
	switch {
	case c.asJSON:
		return c.t.PrintJSON(rawjson.Marshal(rows))
	case len(rows) == 0:
		fmt.Fprintln(c.t.Err, "No user holds anything, or is disabled.")
		return nil
	}
	return printTable(c.t.Out, table)
}

func (c *userCommands) show(ctx context.Context, user string) error {
	rows, err := c.rows(ctx)
	if err != nil {
		return err
	}
	c.warnOfOtherSpellings(rows, user)
	r := cmp.Or(rows[user], &userRow{User: user, Holds: []holding{}})
	if c.asJSON {
		return c.t.PrintJSON(rawjson.Marshal(r))
	}
	fmt.Fprintf(c.t.Out, "%s: %s, holds %s.\n", oneLine(user), r.status(), c.summary(r.Holds))
	if len(r.Holds) == 0 {
		return nil
	}
	table := [][]string{{"KIND", "ID", "CREATED", "EXPIRES", "DETAIL"}}
	for _, h := range r.Holds {
		created, expires := when(h.Created), when(h.Expires)
		if h.Created.IsZero() { // neither is known of a credential
			created, expires = "", ""
		}
		table = append(table, []string{h.Kind, h.ID, created, expires, h.Detail})
	}
	return printTable(c.t.Out, table)
}

// warnOfOtherSpellings catches alice for Alice or alice@example.com, since names must match exactly.
func (c *userCommands) warnOfOtherSpellings(rows map[string]*userRow, user string) {
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		local, _, _ := strings.Cut(name, "@")
		if given := strings.TrimSpace(user); name != user && !rows[name].Disabled && (strings.EqualFold(name, given) || strings.EqualFold(local, given)) {
			c.t.Warnf("%q is another user than %q, and is enabled", name, user)
		}
	}
}

// disable ends the holdings twice: at once, and again when every gateway knows,
// for what the user began in between.
func (c *userCommands) disable(ctx context.Context, user string) error {
	if err := c.users.Disable(ctx, user); err != nil {
		return err
	}
	spread := time.Now().Add(auth.SpreadTime)
	ended, err := c.endHoldings(ctx, user)
	if !c.alone && service.Sleep(ctx, time.Until(spread)) == nil {
		var late []holding
		late, err = c.endHoldings(ctx, user)
		ended = append(ended, late...)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return fmt.Errorf("%s is disabled, but not all that they hold has ended, so run this again: %w", oneLine(user), err)
	}
	if len(ended) > 0 {
		fmt.Fprintf(c.t.Err, "Disabled %s, and ended %s.\n", oneLine(user), c.summary(ended))
		return nil
	}
	fmt.Fprintf(c.t.Err, "Disabled %s, who held nothing. The name must be spelled as toolfab audit shows it.\n", oneLine(user))
	rows, err := c.rows(ctx)
	c.warnOfOtherSpellings(rows, user)
	return err
}

// endHoldings goes on past a store that fails.
func (c *userCommands) endHoldings(ctx context.Context, user string) (ended []holding, all error) {
	for _, kind := range c.kinds {
		held, err := kind.list(ctx)
		held = slices.DeleteFunc(held, func(h holding) bool { return h.User != user })
		if err = errors.Join(err, kind.end(ctx, user, held)); err != nil {
			all = errors.Join(all, fmt.Errorf("%ss: %w", kind.name, err))
			continue
		}
		for _, h := range held {
			h.Kind = kind.name
			ended = append(ended, h)
		}
	}
	return ended, all
}

func (c *userCommands) enable(ctx context.Context, user string) error {
	disablements, err := c.users.Disablements(ctx)
	if err != nil {
		return err
	}
	if !disablements[user].InForce() {
		fmt.Fprintf(c.t.Err, "%s is not disabled. toolfab user list shows who is.\n", oneLine(user))
		return nil
	}
	if err := c.users.Enable(ctx, user); err != nil {
		return err
	}
	fmt.Fprintf(c.t.Err, "Enabled %s, who must sign in again.\n", oneLine(user))
	return nil
}
