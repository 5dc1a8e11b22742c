package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/inventory"
)

type tokenCommands struct {
	t    term.IO
	path string
	inv  *inventory.Inventory
	// whole is false if the inventory has a fault, and only its broker is known.
	whole bool
	users *auth.Users
}

// A tokenRow is a token in --json. It says user, as audit and approval do,
// where the built-in tools say username, as NorFab does.
type tokenRow struct {
	ID       string    `json:"id"`
	User     string    `json:"user"`
	Groups   []string  `json:"groups"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires,omitzero"`
	Expired  bool      `json:"expired"`
	LastUsed time.Time `json:"last_used,omitzero"`
}

func rowOf(i auth.TokenInfo) tokenRow {
	return tokenRow{i.ID, i.User, append([]string{}, i.Groups...), i.Created, i.Expires, i.Expired(), i.LastUsed}
}

func tokenCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Create, list, check and delete bearer tokens"}
	c := &tokenCommands{t: t}
	inventoryFlag(cmd, &c.path)
	cmd.AddCommand(c.create(), c.list(), c.check(), c.delete())
	return cmd
}

// with opens the store for one command. With no gateway running, it runs the
// inventory's broker itself for that long.
func (c *tokenCommands) with(run func(context.Context, *auth.Tokens, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		var b *broker.Broker
		if b, c.inv, c.whole, err = (&operator{t: c.t, path: c.path}).openStores(cmd.Context()); err != nil {
			return err
		}
		defer b.Close()
		store, err := auth.OpenTokens(b)
		if err != nil {
			return err
		}
		defer store.Close()
		c.users = auth.NewUsers(b)
		return run(cmd.Context(), store, args)
	}
}

// refuseDisabled fails if a user's tokens do not work.
func (c *tokenCommands) refuseDisabled(ctx context.Context, user string) error {
	disablements, err := c.users.Disablements(ctx)
	if err == nil && disablements[user].InForce() {
		return fmt.Errorf("the user %q is disabled, so their tokens do not work until toolfab user enable", user)
	}
	return err
}

func (c *tokenCommands) create() *cobra.Command {
	var groups []string
	var expire string
	cmd := &cobra.Command{
		Use:     "create USER",
		Short:   "Make a token and print it, which is the only time that it is shown",
		Example: "  toolfab token create alice --group netops --expire 30d",
		Args:    cobra.ExactArgs(1),
		RunE: c.with(func(ctx context.Context, store *auth.Tokens, args []string) (err error) {
			var lifetime time.Duration
			if expire != "" {
				if lifetime, err = inventory.ParseDuration(expire); err != nil || lifetime == 0 {
					return fmt.Errorf("--expire %q is not a time such as 90m, 12h or 30d", expire)
				}
			}
			secret := auth.NewToken()
			if _, err := store.Add(ctx, secret, args[0], groups, lifetime); err != nil {
				return err
			}
			if err := c.refuseDisabled(ctx, args[0]); err != nil {
				c.t.Warnf("%v", err)
			}
			if c.whole && !c.inv.Gateway.Auth.Tokens {
				c.t.Warnf("the gateway ignores tokens until the inventory has gateway.auth.tokens: true")
			}
			if !c.gatewayKnown() {
				c.t.Warnf("no gateway has used the state folder %s yet, and the token works only there: if your gateway keeps its state elsewhere, set %s as it does, or name its inventory with -i",
					c.inv.StateDir, inventory.StateVariable)
			}
			_, err = fmt.Fprintln(c.t.Out, secret)
			return err
		}),
	}
	cmd.Flags().StringSliceVar(&groups, "group", nil, "a `group` that the user is in; may be repeated")
	cmd.Flags().StringVar(&expire, "expire", "", "how long it works, as a `duration` such as 12h or 30d (default: for good)")
	return cmd
}

// gatewayKnown reports whether tokens go where a gateway is known to look. An
// earlier release left no mark but its audit lines.
func (c *tokenCommands) gatewayKnown() bool {
	if len(c.inv.Broker.URL) > 0 || inventory.Used(c.inv.StateDir) {
		return true
	}
	log := audit.FilesOf(c.inv).Path
	info, err := os.Stat(log)
	return err == nil && info.Size() > 0 && filepath.Dir(log) == c.inv.StateDir
}

func (c *tokenCommands) list() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list [USER]",
		Short: "List tokens by id, with their last use",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.with(func(ctx context.Context, store *auth.Tokens, args []string) error {
			infos, err := store.List(ctx)
			if err != nil {
				return err
			}
			infos = slices.DeleteFunc(infos, func(i auth.TokenInfo) bool { return len(args) > 0 && i.User != args[0] })
			if asJSON {
				rows := make([]tokenRow, len(infos))
				for i, info := range infos {
					rows[i] = rowOf(info)
				}
				return c.t.PrintJSON(rawjson.Marshal(rows))
			}
			if len(infos) == 0 {
				fmt.Fprintln(c.t.Err, "No tokens. Make one with: toolfab token create USER")
				return nil
			}
			return c.print(infos)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *tokenCommands) print(infos []auth.TokenInfo) error {
	rows := [][]string{{"ID", "USER", "GROUPS", "CREATED", "EXPIRES", "LAST USED"}}
	for _, i := range infos {
		expires := when(i.Expires)
		if i.Expired() {
			expires = "expired"
		}
		rows = append(rows, []string{i.ID, i.User, strings.Join(i.Groups, ","), when(i.Created), expires, when(i.LastUsed)})
	}
	return printTable(c.t.Out, rows)
}

func (c *tokenCommands) check() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check [TOKEN]",
		Short: "Say whose a token is, or fail if it does not work",
		Long:  "Say whose a token is, or fail if it does not work.\n\nWith no argument the token is read from stdin, which keeps it out of the shell's history.",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.with(func(ctx context.Context, store *auth.Tokens, args []string) error {
			if len(args) == 0 || args[0] == "-" {
				if c.t.Interactive() {
					fmt.Fprint(c.t.Err, "Token: ")
				}
				lines := bufio.NewScanner(c.t.In)
				lines.Scan()
				args = []string{lines.Text()}
			}
			info, err := store.Inspect(ctx, strings.TrimSpace(args[0]))
			if err == nil {
				err = c.refuseDisabled(ctx, info.User)
			}
			if err != nil {
				return err
			}
			if asJSON {
				return c.t.PrintJSON(rawjson.Marshal(rowOf(info)))
			}
			_, err = fmt.Fprintln(c.t.Out, oneLine(fmt.Sprintf("valid: id %s, user %s, groups [%s], expires %s",
				info.ID, info.User, strings.Join(info.Groups, ","), when(info.Expires))))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (c *tokenCommands) delete() *cobra.Command {
	var user string
	cmd := &cobra.Command{
		Use:     "delete ID|USER",
		Short:   "Delete a token, or all of a user's",
		Example: "  toolfab token delete 7kq2m4xw5a\n  toolfab token delete alice",
		Args:    cobra.MaximumNArgs(1),
		RunE: c.with(func(ctx context.Context, store *auth.Tokens, args []string) error {
			if (user == "") == (len(args) == 0) {
				return errors.New("name one id or one user: toolfab token list shows them")
			}
			matches := []auth.TokenMatch{{User: user}}
			if user == "" {
				matches = []auth.TokenMatch{{ID: args[0]}, {User: args[0]}, {Token: args[0]}}
			}
			deleted, err := store.Delete(ctx, matches...)
			if err != nil {
				return err
			}
			if len(deleted) == 0 { // the argument is not quoted, as it may be a token
				return errors.New("no token has that id or user: toolfab token list shows them")
			}
			for _, info := range deleted {
				fmt.Fprintf(c.t.Err, "Deleted token %s of %s.\n", info.ID, oneLine(info.User))
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&user, "user", "", "delete all tokens of this `user`")
	return cmd
}
