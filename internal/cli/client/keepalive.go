package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
)

func keepAliveCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keep-alive",
		Short: "List or stop the servers that --keep-alive left running",
	}
	list := &cobra.Command{Use: "list", Short: "List the kept servers", Args: cobra.NoArgs}
	asJSON := list.Flags().Bool("json", false, "print JSON")
	list.RunE = func(*cobra.Command, []string) error { return listKeepAlive(t, *asJSON) }
	run := &cobra.Command{
		Use: "run", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return target.RunDaemon(cmd.Context(), t.In, t.Out) },
	}
	cmd.AddCommand(list, stopKeepAliveCommand(), run)
	return cmd
}

func listKeepAlive(t term.IO, asJSON bool) error {
	running, err := target.ListDaemons()
	if err != nil {
		return err
	}
	if asJSON {
		return t.PrintJSON(rawjson.Marshal(running))
	}
	if len(running) == 0 {
		fmt.Fprintln(t.Err, "No servers are kept alive.")
		return nil
	}
	table := tabwriter.NewWriter(t.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tPID\tUP\tSTOPS IN\tTARGET")
	for _, s := range running {
		left := "in use"
		if !s.Expires.IsZero() {
			left = time.Until(s.Expires).Round(time.Second).String()
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", s.ID, s.PID, time.Since(s.Started).Round(time.Second), left, term.Escape(strings.Join(strings.Fields(s.Target), " ")))
	}
	return table.Flush()
}

func stopKeepAliveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stop ID|TARGET... | --all", Short: "Stop kept servers"}
	all := cmd.Flags().Bool("all", false, "stop every kept server")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return errors.New("name the servers to stop as `toolfab keep-alive list` shows them, or use --all")
		}
		running, err := target.ListDaemons()
		errs, unknown := []error{err}, slices.Clone(names)
		for _, s := range running {
			named := func(name string) bool { return name == s.ID || name == s.Target }
			if *all || slices.ContainsFunc(names, named) {
				errs, unknown = append(errs, target.StopDaemon(cmd.Context(), s.ID)), slices.DeleteFunc(unknown, named)
			}
		}
		for _, name := range unknown {
			errs = append(errs, fmt.Errorf("no kept server is named %q: see `toolfab keep-alive list`", name))
		}
		return errors.Join(errs...)
	}
	return cmd
}
