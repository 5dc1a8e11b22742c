package client

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

func discoverCommand(t term.IO) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "List the MCP servers that editors and agents are configured with",
		Long: `List the MCP servers that editors and agents are configured with. Their names
work as the target of list and call. No server is started.`,
		Example: "  toolfab discover\n  toolfab discover --source claude-code --source cursor --json",
		Args:    cobra.NoArgs,
	}
	scan := sourceFlag(t, cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, in which arguments and queries are not masked")
	failsInJSON(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		entries, err := scan(discover.System())
		if err != nil {
			return err
		}
		if asJSON {
			return printEntriesJSON(t, entries)
		}
		return printEntries(t, entries)
	}
	return cmd
}

// sourceFlag adds --source, and returns the scan that it narrows.
func sourceFlag(t term.IO, cmd *cobra.Command) func(discover.Env) ([]discover.Entry, error) {
	known := discover.Sources()
	only := cmd.Flags().StringSlice("source", nil, "read only this `source` (repeatable): "+strings.Join(known, ", "))
	completeFlag(cmd, "source", known...)
	return func(env discover.Env) ([]discover.Entry, error) {
		for _, name := range *only {
			if err := discover.CheckSource(name); err != nil {
				return nil, err
			}
		}
		entries, warnings := discover.Scan(env, *only...)
		for _, warning := range warnings {
			t.Warnf("%s", warning)
		}
		return entries, nil
	}
}

func printEntriesJSON(t term.IO, entries []discover.Entry) error {
	type row struct {
		Name             string `json:"name"`
		Source           string `json:"source"`
		QualifiedName    string `json:"qualified_name"`
		TransportSummary string `json:"transport_summary"`
		ConfigPath       string `json:"config_path"`
	}
	rows := make([]row, len(entries))
	for i, e := range entries {
		rows[i] = row{e.Name, e.Source, e.QualifiedName(), e.Summary(), e.Path}
	}
	return t.PrintJSON(rawjson.Marshal(rows))
}

func printEntries(t term.IO, entries []discover.Entry) error {
	p := newPage(t.Out)
	if len(entries) == 0 {
		p.line(0, plain, "No MCP servers found.")
		p.line(0, plain, "Sources: "+strings.Join(discover.Sources(), ", "))
	}
	width := 0
	for _, e := range entries {
		width = max(width, min(len(e.Name), 40))
	}
	for i, e := range entries {
		if i == 0 || e.Path != entries[i-1].Path || e.Source != entries[i-1].Source {
			if i > 0 {
				p.blank()
			}
			p.line(0, bold, "Source: "+e.Source)
			p.line(0, faint, "Config: "+e.Path)
			p.blank()
		}
		p.line(2, plain, fmt.Sprintf("%-*s  %s", width, e.Name, e.MaskedSummary()))
	}
	return p.Flush()
}
