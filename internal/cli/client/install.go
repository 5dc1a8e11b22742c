package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/inventory/install"
)

// An installer is one run of the install command.
type installer struct {
	t    term.IO
	path *string
	// named means that -i was given, and url is nil unless --url was.
	named bool
	url   *url.URL
}

func installCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install EDITOR",
		Short: "Put the gateway in an editor, in place of the servers that it serves",
		Long: `Add an entry named toolfab to an editor's file. The entries that the inventory
serves are copied into it, with their secrets in .env, and removed from the editor.

EDITOR is one of: ` + strings.Join(discover.Sources(), ", ") + ".",
		Example:   "  toolfab install cursor\n  toolfab install vscode --url https://tools.example/mcp\n  toolfab install cursor --undo",
		Args:      cobra.ExactArgs(1),
		ValidArgs: discover.Sources(),
	}
	in := &installer{t: t, path: inventoryFlag(cmd)}
	address := cmd.Flags().String("url", "", "point the editor at the gateway that runs at this `URL`")
	undo := cmd.Flags().Bool("undo", false, "restore the editor's files")
	cmd.MarkFlagsMutuallyExclusive("url", "undo")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		editor, err := in.editor(cmd.Context(), args[0])
		if err == nil && cmd.Flags().Changed("url") {
			in.url, err = gatewayURL(*address)
		}
		if err != nil {
			return err
		}
		if *undo {
			return oneAtATime(cmd.Context(), editor.Undo)
		}
		in.named = cmd.Flags().Changed("inventory")
		return oneAtATime(cmd.Context(), func() error { return in.run(editor) })
	}
	return cmd
}

func (in *installer) editor(ctx context.Context, name string) (install.Editor, error) {
	e := install.Editor{Name: name, Env: discover.System(), Warnf: in.t.Warnf}
	e.Reportf = func(format string, args ...any) { sayf(in.t.Out, format, args...) }
	if in.t.Interactive() {
		person := term.PersonAt(in.t)
		e.Env.Ask = func(prompt string, secret bool) (string, error) { return person.Line(ctx, prompt+": ", secret) }
	}
	var err error
	if e.Records, err = recordsFolder(); err != nil {
		return e, fmt.Errorf("no folder for backups: %w", err)
	}
	return e, discover.CheckSource(name)
}

func gatewayURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--url must be a gateway's address with no user or password, such as http://127.0.0.1:8001/mcp")
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = "/mcp"
	}
	return u, nil
}

func (in *installer) run(editor install.Editor) error {
	draft, err := in.draft()
	if err != nil {
		return err
	}
	gateway, err := in.gateway(editor.Name)
	if err != nil {
		return err
	}
	switch changed, err := editor.Install(gateway, draft); {
	case err != nil:
		return err
	case changed:
		sayf(in.t.Out, "Restart %s to use the gateway. To go back: toolfab install %[1]s --undo", editor.Name)
	default:
		sayf(in.t.Out, "Nothing to change: %s has the gateway already", editor.Name)
	}
	return nil
}

// draft is the inventory that the gateway serves. It is nil for a gateway at a
// URL that nothing ties to the one here, which may lack this one's services.
func (in *installer) draft() (*inventory.Draft, error) {
	if _, err := os.Stat(*in.path); err != nil && in.url != nil && !in.named {
		return nil, nil
	}
	inv, err := inventory.Load(*in.path)
	if err != nil {
		return nil, err
	}
	if u := in.url; u != nil {
		public, _ := url.Parse(inv.Gateway.PublicURL) // it was checked
		ours := in.named || isLoopback(u) || public != nil && public.Host == u.Host
		if !ours || !strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/mcp") {
			in.t.Warnf("no entry is taken over: the URL is not the /mcp of this machine, of gateway.public_url, or of an inventory named with -i")
			return nil, nil
		}
		if auth := inv.Gateway.Auth; auth.Tokens && auth.SSO == nil && auth.OIDC == nil {
			in.t.Warnf("the gateway takes only tokens, and the entry gets none: add the header Authorization: Bearer TOKEN to it, or run toolfab login %s --token - if it starts toolfab connect", u)
		}
	}
	return inventory.OpenDraft(*in.path)
}

// gateway has absolute paths, as an editor has its own PATH and working folder.
func (in *installer) gateway(editor string) (discover.Server, error) {
	if in.url != nil {
		if remote := (discover.Server{Transport: discover.HTTP, URL: in.url.String()}); discover.Spell(editor, remote) != nil {
			return remote, nil
		}
	}
	self, err := ownPath()
	if strings.Contains(self, "go-build") {
		in.t.Warnf("the editor will start %s, which go run does not keep: install the program, and run this again", self)
	}
	s := discover.Server{Transport: discover.Stdio, Command: self}
	if in.url != nil {
		s.Args = []string{"connect", in.url.String()}
		return s, err
	}
	path, pathErr := filepath.Abs(*in.path)
	s.Args = []string{"serve", "--stdio", "-i", path}
	if state := os.Getenv(inventory.StateVariable); state != "" {
		state, _ = filepath.Abs(state) // it fails only as the inventory's did
		s.Env = map[string]string{inventory.StateVariable: state}
	}
	return s, errors.Join(err, pathErr)
}

// ownPath prefers the program's name on the PATH, which is often a link that outlasts an upgrade.
func ownPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if found, err := exec.LookPath(filepath.Base(self)); err == nil && filepath.IsAbs(found) {
		a, errA := os.Stat(self)
		b, errB := os.Stat(found)
		if errA == nil && errB == nil && os.SameFile(a, b) {
			return found, nil
		}
	}
	return self, nil
}
