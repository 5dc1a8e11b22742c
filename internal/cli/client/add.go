package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/source"
)

// An addition is one run of the add command.
type addition struct {
	*targetFlags
	path    *string
	env     []string
	noCheck bool
}

func addCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME (URL | -- COMMAND...)",
		Short: "Try an MCP server, and add it to the inventory",
		Long: `Try an MCP server, and add it to the inventory, which is made if there is none.
Headers, variables and whatever looks like a secret go to .env beside it.`,
		Example: `  toolfab add docs https://docs.example/mcp --auth sk-123
  toolfab add notes -e NOTES_KEY -- npx -y @modelcontextprotocol/server-memory`,
		Args: cobra.MinimumNArgs(2),
	}
	a, flags := &addition{targetFlags: transportOnly(t, cmd), path: inventoryFlag(cmd)}, cmd.Flags()
	flags.StringArrayVarP(&a.env, "env", "e", nil, "give the program a variable, as `NAME=value`, or NAME for the value that it has here (repeatable)")
	flags.StringArrayVarP(&a.headers, "header", "H", nil, "send an HTTP `header`, as 'Name: value' (repeatable)")
	flags.StringVar(&a.auth, "auth", "", "send this bearer `token`, or oauth to sign in with no terminal")
	flags.StringVar(&a.timeout, "timeout", "", "give the server this many `seconds` for the try")
	flags.BoolVar(&a.noCheck, "no-check", false, "add it without trying it")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: if it is the server's, put -- before the server's command; see %s --help", err, cmd.CommandPath())
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := a.options(cmd.Context())
		if err != nil {
			return err
		}
		var server discover.Server
		switch address := strings.ToLower(args[1]); {
		case cmd.ArgsLenAtDash() == 1:
			server, err = a.program(args[1:], o)
		case len(args) == 2 && (strings.HasPrefix(address, "http://") || strings.HasPrefix(address, "https://")):
			server, err = a.atURL(args[1], o)
		default:
			err = errors.New("after the name, give a URL that starts with http:// or https://, or -- and then a command")
		}
		if err != nil {
			return err
		}
		return a.run(cmd.Context(), args[0], server, o)
	}
	return cmd
}

func (a *addition) program(words []string, o target.Options) (discover.Server, error) {
	if len(o.Header) > 0 || o.Auth != "" || o.Transport != "" {
		return discover.Server{}, errors.New("--auth, --header and --transport are for a URL: give a program its secrets with --env")
	}
	s := discover.Server{Transport: discover.Stdio, Command: words[0], Args: words[1:], Env: map[string]string{}}
	for _, variable := range a.env {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if !given || name == "" {
			return s, errors.New("--env must be NAME=value, or the name of a variable that is set") // it may be a secret
		}
		s.Env[name] = value
	}
	// A program starts in the inventory's folder, where a path that is relative to this one would be wrong.
	if slices.ContainsFunc(words, func(word string) bool {
		_, err := os.Stat(word)
		return err == nil && !filepath.IsAbs(word)
	}) {
		s.Cwd = o.Env.Dir
	}
	return s, nil
}

func (a *addition) atURL(address string, o target.Options) (discover.Server, error) {
	s := discover.Server{Transport: o.Transport, URL: address, Headers: map[string]string{}}
	if len(a.env) > 0 {
		return s, errors.New("--env is for a program: give a URL its secrets with --auth or --header")
	}
	if s.Transport == "" {
		s.Transport = discover.TransportOf(address)
	}
	for name, values := range o.Header {
		s.Headers[name] = strings.Join(values, ", ")
	}
	if o.Auth != "" && o.Auth != "oauth" && o.Auth != "none" {
		s.Headers["Authorization"] = discover.Bearer(o.Auth)
	}
	return s, nil
}

// draft is the inventory with the service added.
func (a *addition) draft(name string, server discover.Server) (*inventory.Draft, *inventory.Inventory, error) {
	d, err := inventory.OpenDraft(*a.path)
	if err == nil {
		_, err = d.Load() // its own faults come with their lines as they are
	}
	if err == nil {
		err = d.Add(name, server)
	}
	if err != nil {
		return nil, nil, err
	}
	inv, err := d.Load()
	if fault, ok := errors.AsType[*inventory.Error](err); ok {
		err = errors.New(fault.Message) // its line was never written
	}
	return d, inv, err
}

func (a *addition) run(ctx context.Context, name string, server discover.Server, o target.Options) error {
	_, inv, err := a.draft(name, server)
	if err != nil {
		return err
	}
	found := ""
	if !a.noCheck {
		if server.Command != "" {
			sayf(a.t.Err, "Starting %s to try it. If it must be downloaded first, that can take a minute or two", name)
		}
		tools, err := try(ctx, inv, name, o)
		if err != nil {
			return fmt.Errorf("%w\n%s was not added: put that right, or add it untried with --no-check", err, name)
		}
		found = fmt.Sprintf(" (tools: %d)", tools)
	}
	return oneAtATime(ctx, func() error {
		d, inv, err := a.draft(name, server) // anew, as the try may have taken minutes
		if err == nil {
			err = d.Save()
		}
		if err != nil {
			return err
		}
		sayf(a.t.Out, "Added %s to %s%s", name, *a.path, found)
		if len(d.Stored) > 0 {
			sayf(a.t.Out, "Put %s in %s: keep that file out of version control", strings.Join(d.Stored, ", "), d.Dotenv())
		}
		if warning := inv.Exposure(name); warning != "" {
			a.t.Warnf("%s", warning)
		}
		return nil
	})
}

// try starts a service as the gateway would, and counts its tools.
func try(ctx context.Context, inv *inventory.Inventory, name string, o target.Options) (int, error) {
	spec, dir := inv.Services[name], filepath.Dir(inv.Path)
	located, _, err := spec.Locate(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700) // a program starts there
	}
	if err != nil {
		return 0, err
	}
	o.KeepAlive = 0
	server := target.Of(located, o, source.Ancestry(inv.Path, "")...) // with no name, a loop fails to start
	defer server.Close()
	tools, err := server.Tools(ctx, "")
	return len(tools), err
}

func removeCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a service from the inventory",
		Args:  cobra.ExactArgs(1),
	}
	path := inventoryFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return oneAtATime(cmd.Context(), func() error { return remove(t, *path, args[0]) })
	}
	return cmd
}

// remove does not need the inventory to load, since this service may be why it does not.
func remove(t term.IO, path, name string) error {
	d, err := inventory.OpenDraft(path)
	if err != nil {
		return err
	}
	if d.IsNew() {
		return fmt.Errorf("%s does not exist: name an inventory with -i", path)
	}
	unused, err := d.Remove(name)
	if err == nil {
		err = d.Save()
	}
	if err != nil {
		return err
	}
	sayf(t.Out, "Removed %s from %s", name, path)
	if len(unused) > 0 {
		sayf(t.Out, "%s still has %s, which the inventory no longer uses", d.Dotenv(), strings.Join(unused, ", "))
	}
	if d.Mentions(name) {
		t.Warnf("the gateway's settings still name %s: toolfab check shows what now matches nothing", name)
	}
	return nil
}
