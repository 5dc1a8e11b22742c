package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/gateway/accounts"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/tool"
)

type credentialCommands struct {
	term.IO
	apps              []tool.App
	inventory, scheme string
	json              bool
}

func credentialCommand(t term.IO, apps []tool.App) *cobra.Command {
	c := &credentialCommands{IO: t, apps: apps}
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Store, list and delete the credentials that users have for services",
		Long: `Store the secrets that users have for services whose auth has per_user: true,
and list or delete those and the accounts that they have connected.

Run it beside the gateway's inventory. A change takes effect at once.
Users can do the same for themselves, on the console's Connections page.`,
	}
	inventoryFlag(cmd, &c.inventory)
	set := &cobra.Command{
		Use:     "set SERVICE USER",
		Short:   "Store a user's secret, read from the terminal or stdin",
		Example: "  toolfab credential set github ann < ann.token",
		Args:    serviceAndUser,
		RunE:    c.set,
	}
	remove := &cobra.Command{Use: "delete SERVICE USER", Short: "Remove a user's secret or connected account", Args: serviceAndUser, RunE: c.delete}
	for _, sub := range []*cobra.Command{set, remove} {
		sub.Flags().StringVar(&c.scheme, "scheme", "", "the `name` under the service's auth.schemes, or of an app's secret")
	}
	list := &cobra.Command{Use: "list [SERVICE]", Short: "List who has a secret, but not the secrets", Args: cobra.MaximumNArgs(1), RunE: c.list}
	list.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.AddCommand(set, list, remove)
	return cmd
}

func serviceAndUser(_ *cobra.Command, args []string) error {
	if len(args) != 2 || args[1] == "" {
		return errors.New("give a service and a user, and nothing else: a secret is read from stdin, as others can see a command line")
	}
	return nil
}

// A credentialPlace is where an inventory's credentials are: in the broker, and
// in the state folder's file until a gateway has moved them there.
type credentialPlace struct {
	inv  *inventory.Inventory
	file credential.File
	// The broker and the store are nil if the broker is not this inventory's to use.
	broker *broker.Broker
	store  *accounts.Store
}

// open makes a state folder only if it is to write.
func (c *credentialCommands) open(ctx context.Context, toWrite bool, use func(credentialPlace) error) error {
	inv, err := inventory.Load(c.inventory)
	if err != nil {
		return err
	}
	p := credentialPlace{inv: inv, file: credential.File{StateDir: inv.StateDir}}
	if _, err := os.Stat(inv.StateDir); err != nil && len(inv.Broker.URL) == 0 && !toWrite {
		return use(p)
	}
	b, err := broker.Open(ctx, inv, quiet())
	if errors.Is(err, broker.ErrUnreachable) && !accounts.HasKey(inv) {
		c.Warnf("using only this state folder's credentials.json: %v", err)
		return use(p)
	} else if err != nil {
		return err
	}
	defer b.Close()
	if confined, err := wire.Denied(ctx, b.Conn(), wire.Operator, nil); err != nil {
		return err
	} else if !confined {
		p.broker, p.store = b, accounts.NewStore(b, func() *inventory.Inventory { return inv })
	}
	return use(p)
}

func (c *credentialCommands) set(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	return c.open(ctx, true, func(p credentialPlace) (err error) {
		s := service.FiledSecret{Service: args[0], User: args[1], Scheme: c.scheme}
		if err := c.checkScheme(ctx, p, s.Service); err != nil {
			return err
		}
		if s.Value, err = term.PersonAt(c.IO).Secret(ctx, "secret"); err != nil {
			return err
		}
		if err := p.set(ctx, s); err != nil {
			return err
		}
		fmt.Fprintf(c.Err, "Stored the secret of %q for %s.\n", s.User, s.Service)
		return nil
	})
}

func (p credentialPlace) set(ctx context.Context, s service.FiledSecret) error {
	if p.store != nil && accounts.HasKey(p.inv) {
		if err := p.store.Set(ctx, s); err != nil {
			return err
		}
		s.Value = "" // an older one in the file would win
	} else if err := broker.Prepare(p.inv.StateDir); err != nil {
		return err
	}
	_, err := p.setInFile(ctx, s)
	return err
}

// setInFile makes no file only to remove a secret from it.
func (p credentialPlace) setInFile(ctx context.Context, s service.FiledSecret) (existed bool, err error) {
	if filed, err := p.file.Read(ctx, s.Service); len(filed) == 0 && s.Value == "" {
		return false, err
	}
	return p.file.Set(ctx, s)
}

func (c *credentialCommands) list(cmd *cobra.Command, args []string) error {
	return c.open(cmd.Context(), false, func(p credentialPlace) error {
		held, err := p.list(cmd.Context())
		held = slices.DeleteFunc(held, func(h accounts.Held) bool { return len(args) > 0 && h.Service != args[0] })
		switch {
		case err != nil:
		case c.json:
			err = c.PrintJSON(rawjson.Marshal(held))
		case len(held) == 0 && p.store == nil && len(p.inv.Broker.URL) > 0:
			fmt.Fprintln(c.Err, "No secrets here. "+inTheBroker)
		case len(held) == 0:
			fmt.Fprintln(c.Err, "No secrets. Store one with: toolfab credential set SERVICE USER")
		default:
			_, err = fmt.Fprint(c.Out, term.Escape(term.Table(rawjson.Marshal(held), "")))
		}
		return err
	})
}

const inTheBroker = "For those that a gateway has moved to the broker, run this with the gateway's inventory."

func (p credentialPlace) list(ctx context.Context) (held []accounts.Held, err error) {
	held = []accounts.Held{}
	if p.store != nil {
		if held, err = p.store.List(ctx, ""); err != nil {
			return nil, err
		}
	}
	filed, err := p.file.Read(ctx, "")
	for _, s := range filed {
		held = append(held, accounts.Held{Service: s.Service, User: s.User, Scheme: s.Scheme})
	}
	slices.SortStableFunc(held, accounts.Held.Compare)
	return slices.Compact(held), err
}

// delete also serves a service that has left the inventory.
func (c *credentialCommands) delete(cmd *cobra.Command, args []string) error {
	ctx := cmd.Context()
	return c.open(ctx, false, func(p credentialPlace) error {
		filed, err := p.setInFile(ctx, service.FiledSecret{Service: args[0], User: args[1], Scheme: c.scheme})
		stored := false
		if err == nil && p.store != nil {
			stored, err = p.store.Delete(ctx, accounts.Held{Service: args[0], User: args[1], Scheme: c.scheme})
		}
		switch {
		case err != nil || filed || stored:
			return err
		case p.store == nil && len(p.inv.Broker.URL) > 0:
			return fmt.Errorf("%q has no secret for %q here. %s", args[1], args[0], inTheBroker)
		}
		return fmt.Errorf("%q has no secret for %q: check the names, and --scheme", args[1], args[0])
	})
}

// accountOf looks for a service in the inventory, among the apps, and then on the workers.
func (c *credentialCommands) accountOf(ctx context.Context, p credentialPlace, name string) (*service.Account, error) {
	if spec, ok := p.inv.Services[name]; ok && !spec.App {
		return credential.NewVault("", name, spec, "").Account, nil
	}
	if i := slices.IndexFunc(c.apps, func(a tool.App) bool { return a.Name() == name }); i >= 0 {
		app, err := source.NewApp(c.apps[i])
		if err != nil {
			return nil, err
		}
		return app.Catalog().Account, app.Close()
	}
	known := slices.Sorted(maps.Keys(p.inv.Services))
	if p.broker != nil && !p.broker.Embedded() && accounts.HasKey(p.inv) {
		workers, err := registry.Open(p.broker.Conn(), registry.Options{MaxResult: int(p.inv.Limits.Result), MaxCatalog: int(p.inv.Limits.Document)})
		if err != nil {
			return nil, err
		}
		defer workers.Close()
		if err := workers.Settled(ctx); err != nil {
			return nil, err
		}
		if hosts := workers.Hosts(name); len(hosts) > 0 {
			catalog, err := workers.Catalog(ctx, hosts[0], name)
			if err != nil {
				return nil, err
			}
			return catalog.Account, nil
		}
		known = append(known, workers.Services()...)
	}
	return nil, fmt.Errorf("%s has no service %q%s", c.inventory, name, names.Hint(name, known))
}

// checkScheme refuses a secret that no service would use.
func (c *credentialCommands) checkScheme(ctx context.Context, p credentialPlace, name string) error {
	account, err := c.accountOf(ctx, p, name)
	switch {
	case err != nil:
		return err
	case account != nil && slices.Contains(account.Secrets, c.scheme):
		return nil
	case account != nil && len(account.Secrets) > 0 && account.Secrets[len(account.Secrets)-1] != "":
		return fmt.Errorf("name a scheme of %s that has per_user: true with --scheme; its schemes are %q", name, account.Secrets)
	case account != nil && account.OAuth:
		return fmt.Errorf("%s takes no secret: each user connects their account at the gateway's page /connect/%[1]s", name)
	}
	return fmt.Errorf("%s would not use the secret: give its auth the key per_user: true, and leave out --scheme", name)
}
