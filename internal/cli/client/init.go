package client

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

func initCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write an inventory of the servers that discover finds",
		Long: `Write an inventory of the servers that discover finds. It refers to each by name,
so commands, addresses and secrets stay in the editors' own files until install
moves them. A server that several editors have becomes one service.`,
		Args: cobra.NoArgs,
	}
	scan := sourceFlag(t, cmd)
	path := inventoryFlag(cmd)
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	cmd.RunE = func(*cobra.Command, []string) error {
		env := discover.System()
		env.Dir, _ = filepath.Abs(filepath.Dir(*path)) // where the gateway will look for them
		entries, err := scan(env)
		if err != nil {
			return err
		}
		entries = worthServing(t, entries)
		if err := create(*path, inventoryText(entries), *force); err != nil {
			return err
		}
		flag := ""
		if *path != term.DefaultInventory {
			flag = " " + shellquote.Join("-i", *path)
		}
		sayf(t.Err, "Wrote %s with %d of your servers. Next: toolfab serve%s, or toolfab install EDITOR%[3]s", *path, len(entries), flag)
		if inv, err := inventory.Load(*path); err == nil {
			for _, warning := range inv.Exposures() {
				t.Warnf("%s", warning)
			}
		}
		return nil
	}
	return cmd
}

// worthServing drops the entries that are Toolfab itself, and those that repeat an earlier one.
func worthServing(t term.IO, entries []discover.Entry) (kept []discover.Entry) {
	for _, e := range entries {
		if isGateway(e) {
			sayf(t.Err, "Skipped %s, which is Toolfab itself", e.QualifiedName())
		} else if i := slices.IndexFunc(kept, e.Same); i >= 0 {
			sayf(t.Err, "Merged %s with %s, which is the same server", e.QualifiedName(), kept[i].QualifiedName())
		} else {
			kept = append(kept, e)
		}
	}
	return kept
}

// isGateway recognises an entry that install wrote, that starts a gateway, or
// that leads to the address at which the new inventory will listen.
func isGateway(e discover.Entry) bool {
	_, port, _ := net.SplitHostPort(inventory.Default().Gateway.Listen)
	server, _ := e.Known()
	return e.Name == discover.GatewayName || e.RunsToolfab() || slices.ContainsFunc(append(server.Args, server.URL), func(address string) bool {
		u, err := url.Parse(address)
		return err == nil && isLoopback(u) && u.Port() == port && strings.HasPrefix(u.Path, "/mcp")
	})
}

func create(path, text string, force bool) error {
	mode := os.O_EXCL
	if force {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists: name another file with -i, or replace it with --force", path)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

func inventoryText(entries []discover.Entry) string {
	var out strings.Builder
	taken := map[string]bool{"fastmcp": true} // the built-in service
	for _, e := range entries {
		name := serviceName(e.Name)
		if taken[name] {
			name = serviceName(e.Source + "-" + e.Name)
		}
		for n, stem := 2, name; taken[name]; n++ {
			name = fmt.Sprintf("%s-%d", stem, n)
		}
		taken[name] = true
		fmt.Fprintf(&out, "  %s: {server: %s}\n", name, rawjson.Quote(strings.ReplaceAll(e.QualifiedName(), "${", "$${")))
	}
	return inventory.Starter(out.String())
}

func serviceName(name string) string {
	return slug(fmt.Sprintf("%.48s", strings.ReplaceAll(slug(name, ""), "__", "-")), "server")
}
