package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

func initCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write an inventory of the servers that discover finds",
		Long: `Write an inventory of the servers that discover finds. It refers to each by name,
so commands, addresses and secrets stay in the editors' own files.`,
		Args: cobra.NoArgs,
	}
	scan := sourceFlag(t, cmd)
	path := cmd.Flags().StringP("inventory", "i", term.DefaultInventory, "the `file` to write")
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	cmd.RunE = func(*cobra.Command, []string) error {
		entries, err := scan()
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, isGateway)
		if err := create(*path, inventoryText(entries), *force); err != nil {
			return err
		}
		next := []string{"toolfab", "serve"}
		if *path != term.DefaultInventory {
			next = append(next, "-i", *path)
		}
		fmt.Fprintf(t.Err, "Wrote %s with %d of your servers. Next: %s\n", *path, len(entries), shellquote.Join(next...))
		return nil
	}
	return cmd
}

// isGateway recognises an entry that runs toolfab serve, which would start itself.
func isGateway(e discover.Entry) bool {
	return strings.HasPrefix(filepath.Base(e.Written.Command), "toolfab") && slices.Contains(e.Written.Args, "serve")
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
	out.WriteString(`# Editors cut or drop longer tool names.
gateway:
  naming: short
  max_name: 46

# The services that "toolfab serve" publishes. "server" is a name from
# "toolfab discover": its command, address and secrets stay in that editor's file.
services:
`)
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
	out.WriteString(`  # files: {command: npx, args: [-y, "@modelcontextprotocol/server-filesystem", .]}
  # docs: {url: "https://docs.example/mcp", headers: {Authorization: "Bearer ${DOCS_TOKEN}"}}
`)
	return out.String()
}

func serviceName(name string) string {
	return slug(fmt.Sprintf("%.48s", strings.ReplaceAll(slug(name, ""), "__", "-")), "server")
}
