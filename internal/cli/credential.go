package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/source/credential"
)

type credentialCommands struct {
	term.IO
	inventory, scheme string
	json              bool
}

func credentialCommand(t term.IO) *cobra.Command {
	c := &credentialCommands{IO: t}
	cmd := &cobra.Command{
		Use:   "credential",
		Short: "Store, list and delete the secrets that users have for services",
		Long: `Store the secrets that users have for services whose auth has per_user: true.

Run it beside the inventory of the worker that hosts the service. A change takes effect at once.`,
	}
	inventoryFlag(cmd, &c.inventory)
	set := &cobra.Command{
		Use:     "set SERVICE USER",
		Short:   "Store a user's secret, read from the terminal or stdin",
		Example: "  toolfab credential set github ann < ann.token",
		Args:    serviceAndUser,
		RunE:    c.set,
	}
	remove := &cobra.Command{Use: "delete SERVICE USER", Short: "Remove a user's secret", Args: serviceAndUser, RunE: c.delete}
	for _, sub := range []*cobra.Command{set, remove} {
		sub.Flags().StringVar(&c.scheme, "scheme", "", "the `name` under the service's auth.schemes")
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

func (c *credentialCommands) set(cmd *cobra.Command, args []string) error {
	inv, err := inventory.Load(c.inventory)
	if err != nil {
		return err
	}
	if err := c.checkPerUser(inv, args[0]); err != nil {
		return err
	}
	secret, err := term.PersonAt(c.IO).Secret(cmd.Context(), "secret")
	if err != nil {
		return err
	}
	if err := broker.Prepare(inv.StateDir); err != nil {
		return err
	}
	vault := credential.Vault{StateDir: inv.StateDir, Service: args[0]}
	if _, err := vault.Set(cmd.Context(), c.scheme, args[1], secret); err != nil {
		return err
	}
	fmt.Fprintf(c.Err, "Stored the secret of %q for %s.\n", args[1], args[0])
	return nil
}

func (c *credentialCommands) list(cmd *cobra.Command, args []string) error {
	inv, err := inventory.Load(c.inventory)
	if err != nil {
		return err
	}
	vault := credential.Vault{StateDir: inv.StateDir}
	if len(args) > 0 {
		vault.Service = args[0]
	}
	stored, err := vault.List(cmd.Context())
	switch {
	case err != nil:
	case c.json:
		err = c.PrintJSON(rawjson.Marshal(stored))
	case len(stored) == 0:
		fmt.Fprintln(c.Err, "No secrets. Store one with: toolfab credential set SERVICE USER")
	default:
		_, err = fmt.Fprint(c.Out, term.Escape(term.Table(rawjson.Marshal(stored), "")))
	}
	return err
}

// delete also serves a service that has left the inventory.
func (c *credentialCommands) delete(cmd *cobra.Command, args []string) error {
	inv, err := inventory.Load(c.inventory)
	if err != nil {
		return err
	}
	existed, err := credential.Vault{StateDir: inv.StateDir, Service: args[0]}.Set(cmd.Context(), c.scheme, args[1], "")
	if err == nil && !existed {
		err = fmt.Errorf("%q has no secret for %q: check the names, and --scheme", args[1], args[0])
	}
	return err
}

func (c *credentialCommands) checkPerUser(inv *inventory.Inventory, name string) error {
	spec, ok := inv.Services[name]
	if !ok {
		return fmt.Errorf("%s has no service %q%s", c.inventory, name, names.Hint(name, slices.Sorted(maps.Keys(inv.Services))))
	}
	switch auth := spec.Auth; {
	case auth != nil && (c.scheme == "" && auth.PerUser || auth.Schemes[c.scheme].PerUser):
		return nil
	case auth != nil && len(auth.Schemes) > 0:
		return fmt.Errorf("name a scheme of %s that has per_user: true with --scheme; its schemes are %q", name, slices.Sorted(maps.Keys(auth.Schemes)))
	}
	return fmt.Errorf("%s would not use the secret: give its auth the key per_user: true, and leave out --scheme", name)
}
